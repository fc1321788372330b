"""The contrast summary: each column of one side against the same column of another."""
