import gc

from hypothesis import HealthCheck, settings

REPEATABLE = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
for name, examples in {"quick": 30, "default": 300, "soak": 5000}.items():
    settings.register_profile(name, REPEATABLE, max_examples=examples)
settings.load_profile("default")  # where CI is set, Hypothesis would choose a smaller one of its own
gc.set_threshold(100_000, 10, 10)  # as healer's own `main` does
