"""Cells of text as the numbers, times and labels that they stand for."""
