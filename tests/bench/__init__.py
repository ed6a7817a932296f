"""The benchmarks: `python -m tests.bench --help`. They need Linux, and pytest does not collect them."""
