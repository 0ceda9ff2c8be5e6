"""Latent variables, integrated out of a graph by Laplace's approximation or by quadrature."""
