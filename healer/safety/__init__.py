"""The safety rules. `check.check` holds every step to them, whichever rule proposed it. No I/O, and no rule's name."""
