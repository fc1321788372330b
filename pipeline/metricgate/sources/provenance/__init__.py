"""What a run read, as hashes and copies for the record."""
