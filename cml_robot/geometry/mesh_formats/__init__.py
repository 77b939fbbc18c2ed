"""Readers of mesh files. Each takes bytes, and returns all the triangles that they state or refuses them.

General-purpose loaders skip what they do not understand. That spoils a picture a little, but it lets
an arm be certified through the missing part, so the formats that robots come in are read strictly here.
"""
