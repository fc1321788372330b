"""A stored run as one HTML page that needs no other file."""
