library_sources += files(
  'dial.c',
  'exchange.c',
  'serve.c',
)
