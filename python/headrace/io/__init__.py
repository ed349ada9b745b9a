"""Reading files, and parsing and writing records."""
