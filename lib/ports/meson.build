library_sources += files(
  'clients.c',
  'dial.c',
  'expose.c',
  'forwarder.c',
  'listener.c',
  'outside.c',
  'publish.c',
  'queue.c',
  'relay.c',
  'steer.c',
  'table.c',
)
