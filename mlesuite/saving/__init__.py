"""A fit as one netCDF file. `docs/saving.md` sets out the format."""
