"""The objects that users hold: `Model` and `Fit`, with their text, HTML and plots."""
