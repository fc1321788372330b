"""Guessing for tasks that hold each model's output against a column of truth."""
