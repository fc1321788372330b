"""The SQL expressions of `columns` and `where`."""
