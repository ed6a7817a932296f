"""healer repairs what it can prove is broken in a Karpenter cluster. Only `__version__` is public."""

__version__ = "0.2.0"
__all__ = ["__version__"]
