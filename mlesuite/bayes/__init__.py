"""Priors, sampling, and the posterior beside the MLE."""
