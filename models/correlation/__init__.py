"""Covariances that move from day to day: DCC, CCC and EWMA."""
