library_sources += files(
  'inspect.c',
  'options.c',
  'records.c',
  'seal.c',
  'search.c',
  'strict.c',
)
