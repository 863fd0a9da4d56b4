executable('supervise', 'supervise.c', dependencies: libbypass4netns)
executable('glib-monitor', 'glib-monitor.c', dependencies: [glib, libbypass4netns])
install_data(
  'glib-monitor.c',
  'supervise.c',
  install_dir: get_option('datadir') / 'doc/bypass4netns',
)
