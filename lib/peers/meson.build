library_sources += files(
  'directory.c',
  'peer.c',
  'probe.c',
)
