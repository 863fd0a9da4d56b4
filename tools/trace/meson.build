executable(
  'b4ns-trace',
  files(
    '../run/signals.c',
    'calls.c',
    'detail.c',
    'follow.c',
    'launch.c',
    'ledger.c',
    'main.c',
    'pattern.c',
    'report-json.c',
    'report-text.c',
    'supervisor.c',
    'task.c',
  ),
  dependencies: [common, json_glib, libseccomp],
  install: true,
  install_rpath: program_rpath,
)
install_man(meson.project_source_root() / 'man/b4ns-trace.1')
