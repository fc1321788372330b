"""The machine and the services around a run: signals, faults, S3 and Delta Lake."""
