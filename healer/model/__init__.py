"""Frozen records, and the facts about Karpenter that they need. No I/O."""
