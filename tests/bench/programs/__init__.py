"""What the benchmarks start as processes of their own. None imports healer or the lab."""
