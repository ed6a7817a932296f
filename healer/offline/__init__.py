"""Saved files: healer's snapshots, and the output of kubectl, aws and az."""
