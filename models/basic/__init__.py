"""Independent rows, and regression."""
