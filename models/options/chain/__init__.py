"""From an option chain, as markets quote it, to what the models take."""
