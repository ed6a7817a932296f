"""Carries out a plan: the only code that changes a user's objects."""
