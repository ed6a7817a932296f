"""What is remembered between passes, and how a pass changes it. No I/O."""
