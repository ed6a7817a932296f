"""The test lab: a real Kubernetes control plane and stand-ins for both clouds, all on loopback."""
