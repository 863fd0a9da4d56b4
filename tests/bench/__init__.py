"""The benchmark and the demo, which run as modules from tests/."""
