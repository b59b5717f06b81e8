"""torch's own operator samples, run on a ported torch under `relower emulate`."""
