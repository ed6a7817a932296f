"""Plain HTTP: downloads, the webhook and the probe server."""
