library_sources += files(
  'address.c',
  'decide.c',
  'mapping.c',
  'rewrite.c',
  'rules.c',
  'traps.c',
)
