library_sources += files(
  'callers.c',
  'inspect.c',
  'options.c',
  'records.c',
  'seal.c',
  'search.c',
  'strict.c',
)
