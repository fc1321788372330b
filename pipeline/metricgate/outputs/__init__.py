"""A run's tables as people and other programs read them."""
