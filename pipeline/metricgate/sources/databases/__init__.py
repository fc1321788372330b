"""Queries on PostgreSQL and SQLite."""
