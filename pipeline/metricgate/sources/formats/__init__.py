"""A reader for each format: bytes in, batches of cells out."""
