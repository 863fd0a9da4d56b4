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

executable(
  'b4ns-run',
  files('run/inside.c', 'run/main.c', 'run/namespaces.c', 'run/stack.c'),
  dependencies: common,
  install: true,
  install_rpath: program_rpath,
)

executable('supervise', 'examples/supervise.c', dependencies: libbypass4netns)
install_data('examples/supervise.c', install_dir: get_option('datadir') / 'doc/bypass4netns')

# The benchmark's workloads. Static, so that it also stands for programs that cannot be preloaded.
if get_option('tests')
  executable(
    'b4ns-load',
    'bench/load.c',
    link_args: '-static',
    override_options: 'b_sanitize=none',
    dependencies: dependency('threads'),
  )
endif
