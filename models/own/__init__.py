"""A PyMC model that the user wrote."""
