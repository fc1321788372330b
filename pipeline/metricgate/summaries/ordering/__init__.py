"""The ordering summary: rows sorted by score, exact however many there are."""
