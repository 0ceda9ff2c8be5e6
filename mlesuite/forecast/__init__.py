"""What follows the data: paths, moments and risk."""
