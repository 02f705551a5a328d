"""This package is the soak test. scripts/soak is its command line."""
