"""Renders and publishes the result of a pass."""
