"""Hidden Markov regimes."""
