"""What tests/run-kubernetes runs."""
