"""Extreme values: exceedances of a threshold, and block maxima."""
