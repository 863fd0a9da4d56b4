library_sources += files(
  'clients.c',
  'dial.c',
  'expose.c',
  'forwarder.c',
  'listener.c',
  'publish.c',
  'relay.c',
  'steer.c',
  'table.c',
)
