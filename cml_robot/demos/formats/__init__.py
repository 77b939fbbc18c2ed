"""File formats. Each module turns a file into tables, and ``files`` chooses the module."""
