"""Many fits: studies, batches and backtests."""
