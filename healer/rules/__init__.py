"""One file a rule, all of one shape: `find(fleet, rule)` yields findings. No I/O."""
