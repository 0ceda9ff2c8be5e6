"""Many fits: comparisons, studies, batches and backtests."""
