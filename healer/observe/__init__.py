"""Reads a Snapshot. Changes nothing."""
