executable(
  'b4nsctl',
  files('doctor.c', 'events.c', 'main.c', 'running.c', 'show.c', 'stats.c', 'status.c', 'trial.c'),
  kubernetes_setup,
  dependencies: [client, setup_dependency],
  install: true,
  install_rpath: program_rpath,
)
install_man(meson.project_source_root() / 'man/b4nsctl.1')
