import gc
import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "healer",
    max_examples=5000 if os.environ.get("HEALER_SOAK") else 300,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("healer")
gc.set_threshold(100_000, 10, 10)  # as healer's own `main` does
