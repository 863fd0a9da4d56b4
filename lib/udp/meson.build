library_sources += files(
  'back.c',
  'datagram.c',
  'guard.c',
  'proxy.c',
)
