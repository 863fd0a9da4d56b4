library_sources += files(
  'backend.c',
  'redirect.c',
)
