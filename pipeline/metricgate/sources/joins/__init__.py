"""Bringing another dataset's columns to each row."""
