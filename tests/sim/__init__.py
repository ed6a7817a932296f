"""A simulator: all of healer but its connections, over a cluster whose truth is known, on a simulated clock."""
