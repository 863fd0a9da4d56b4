library_sources += files(
  'choose.c',
)
