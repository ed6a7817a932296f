"""Guards and limits: findings in, decisions with reasons out. No I/O."""
