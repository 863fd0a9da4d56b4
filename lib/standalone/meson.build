library_sources += files(
  'standalone.c',
)
