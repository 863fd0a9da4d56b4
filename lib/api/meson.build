library_sources += files(
  'config.c',
  'container.c',
  'context.c',
  'features.c',
  'filter.c',
  'life.c',
  'ports.c',
  'resume.c',
  'serve.c',
  'socket.c',
  'verdict.c',
)
