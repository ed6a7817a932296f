"""A repair's stages, and how its record advances through them. No I/O."""
