# The part in the core library: it reads the settings and loads the module.
cluster_sources = []
