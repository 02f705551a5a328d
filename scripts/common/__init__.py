"""This package holds what scripts/compare, scripts/soak and scripts/bench-collect share."""
