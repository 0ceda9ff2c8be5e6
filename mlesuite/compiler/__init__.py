"""From a PyTensor graph to a function: at once as NumPy calls, or as machine code when that pays."""
