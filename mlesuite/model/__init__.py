"""A model's hooks, the model bound to its data, and its estimation."""
