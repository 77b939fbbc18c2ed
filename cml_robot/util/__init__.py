"""Small helpers that know no robotics: arrays, archives, YAML fields, files, compilation and deadlines."""
