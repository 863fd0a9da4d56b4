library_sources += files(
  'dial.c',
  'expose.c',
  'forwarder.c',
  'listener.c',
  'publish.c',
  'relay.c',
  'table.c',
)
