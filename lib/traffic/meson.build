library_sources += files(
  'stand-ins.c',
  'traffic.c',
)
