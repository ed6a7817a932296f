"""The long-running loop, its election and its probes."""
