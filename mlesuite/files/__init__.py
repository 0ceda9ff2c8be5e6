"""Reading market data and saved fits."""
