"""What the benchmarks start as processes of their own. None imports the lab."""
