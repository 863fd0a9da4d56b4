executable('supervise', 'supervise.c', dependencies: libbypass4netns_oci)
executable('glib-monitor', 'glib-monitor.c', dependencies: [glib, libbypass4netns_oci])
install_data(
  'glib-monitor.c',
  'supervise.c',
  'supervise.go',
  install_dir: get_option('datadir') / 'doc/bypass4netns',
)
