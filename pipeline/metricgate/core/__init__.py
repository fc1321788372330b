"""What every layer speaks of: the job, the tables, the errors. It imports none of them."""
