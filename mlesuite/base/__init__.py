"""What every layer shares: checked data, errors, progress and parallel work."""
