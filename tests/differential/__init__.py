"""Finds where a program can tell us from the kernel, by playing random calls against both."""
