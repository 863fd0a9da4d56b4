generator_include = include_directories('seccomp-gen')
generator_sources = files(
  'seccomp-gen/dialect.c',
  'seccomp-gen/profile.c',
  'seccomp-gen/term.c',
  'seccomp-gen/weave.c',
)
executable(
  'b4ns-seccomp-gen',
  'seccomp-gen/main.c',
  generator_sources,
  json_source,
  dependencies: [common, json_glib, libcap],
  install: true,
  install_rpath: program_rpath,
)
