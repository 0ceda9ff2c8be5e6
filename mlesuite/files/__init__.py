"""Reading market data."""
