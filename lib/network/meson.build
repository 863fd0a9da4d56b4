library_sources += files(
  'engine.c',
  'firewall.c',
  'identity.c',
  'network.c',
  'pasta.c',
  'routes.c',
  'spares.c',
)
