"""The GARCH family."""
