"""Judging a model against the ranking in production: lifts, and the promotion gate."""
