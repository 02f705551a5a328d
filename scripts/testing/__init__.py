"""The test runner. scripts/run-tests is its command line."""
