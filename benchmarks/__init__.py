"""stardt beside its peers, as whole processes. Run `scripts/benchmark --help`."""
