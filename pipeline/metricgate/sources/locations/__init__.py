"""Which files a dataset's path means, on a disk or on S3."""
