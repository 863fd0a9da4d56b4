library_sources += files(
  'batch.c',
  'flows.c',
  'sources.c',
  'table.c',
)
