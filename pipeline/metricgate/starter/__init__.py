"""A first config: guessed from data files, or an example with synthetic data."""
