library_sources += files(
  'callers.c',
  'inspect.c',
  'options.c',
  'records.c',
  'seal.c',
  'strict.c',
)
