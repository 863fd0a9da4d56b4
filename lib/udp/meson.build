library_sources += files(
  'back.c',
  'datagram.c',
  'proxy.c',
)
