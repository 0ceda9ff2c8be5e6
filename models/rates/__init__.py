"""Short rates, spreads and yield curves."""
