library_sources += files(
  'config.c',
  'container.c',
  'context.c',
  'event.c',
  'port.c',
  'settings.c',
  'state.c',
  'verdict.c',
)
