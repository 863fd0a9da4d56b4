executable(
  'b4ns-trace',
  files(
    '../run/run.c',
    'calls.c',
    'detail.c',
    'follow.c',
    'launch.c',
    'ledger.c',
    'main.c',
    'report.c',
    'task.c',
  ),
  dependencies: [common, support, libseccomp],
  install: true,
  install_rpath: program_rpath,
)
install_man(meson.project_source_root() / 'man/b4ns-trace.1')
