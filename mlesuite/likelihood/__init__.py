"""From a PyMC graph to compiled functions of a parameter vector and the data."""
