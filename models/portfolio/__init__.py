"""Many assets: factors, and fat-tailed moments."""
