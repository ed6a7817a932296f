"""The validated policy."""
