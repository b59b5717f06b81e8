"""NVIDIA's machine: fields, forms, targets, latencies, decoding, encoding and printing."""
