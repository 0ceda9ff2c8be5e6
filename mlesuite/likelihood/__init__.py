"""From a PyMC graph to functions of a parameter vector and the data."""
