"""Real rootless containers on a sealed network, for the tests, the benchmark and the demo."""
