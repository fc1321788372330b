"""Judges metric values by the rules: one check per rule, model and slice."""
