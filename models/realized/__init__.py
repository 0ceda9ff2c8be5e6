"""Models of realised measures of variance."""
