"""Two-stage estimation: a margin for each column, and then the dependence of their standardised residuals."""
