library_sources += files(
  'datagrams.c',
  'flows.c',
  'forwarder.c',
  'listener.c',
  'publish.c',
  'relay.c',
)
