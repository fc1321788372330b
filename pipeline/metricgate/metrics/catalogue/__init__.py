"""The built-in metrics, a module for each family. Importing a module registers its metrics."""

from importlib import import_module

for _family in ("general", "labels", "scores", "regression", "clustering"):
    import_module(f"{__name__}.{_family}")
