library_sources += files(
  'back.c',
  'describe.c',
  'disconnect.c',
  'handshake.c',
  'install.c',
  'instances.c',
  'names.c',
  'outbound.c',
  'registration.c',
  'switching.c',
)
