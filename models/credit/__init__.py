"""A firm's debt as an option on its assets."""
