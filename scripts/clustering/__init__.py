"""This package holds the parts of scripts/check-cluster and scripts/bench-cluster."""
