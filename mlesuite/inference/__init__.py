"""Covariances, intervals and tests at a maximum."""
