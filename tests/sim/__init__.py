"""A simulator: the real pass and gate, over a cluster in memory whose truth is known, on a simulated clock."""
