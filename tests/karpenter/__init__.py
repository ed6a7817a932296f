"""Stories beside a real Karpenter, scheduler and controller manager. `make test-karpenter` runs them."""
