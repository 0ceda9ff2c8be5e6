"""Tenors such as "3M", as files spell them in cells and in headers."""

import re

A_YEAR = {"d": 365, "w": 52, "m": 12, "y": 1}
"""How many of each unit make a year."""

TREASURY = re.compile(r"\d+(?:\.\d+)? ?(?:mo|month|yr)")
"""The headers of the US Treasury's par yield curves, in lower case."""
