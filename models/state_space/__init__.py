"""Linear Gaussian state-space models, and the Kalman filter."""
