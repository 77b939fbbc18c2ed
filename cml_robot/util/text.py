"""Bytes to text, for files that people and other programs saved."""

from __future__ import annotations

# Tried in turn unless a byte order mark names the encoding. Latin-1 fits any bytes, so nothing is left to a guess.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]


def decoded(data: bytes) -> str:
    """The text, without its byte order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        from bs4 import UnicodeDammit  # slow to import

    return UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""
