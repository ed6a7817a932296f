"""The validated policy, and reading it from a file."""
