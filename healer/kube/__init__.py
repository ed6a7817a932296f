"""The API server: credentials, transport, slim records, Leases and healer's own stores."""
