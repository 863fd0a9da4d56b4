# The library for OCI runtimes and engines.
