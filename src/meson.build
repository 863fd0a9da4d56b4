# What the programs share. Like them, it sees only the public header.
program_include = include_directories('.')
common_sources = files('common/cli.c', 'common/passing.c', 'common/turn.c')
common = declare_dependency(
  link_with: static_library('common', common_sources, dependencies: [glib, libbypass4netns]),
  include_directories: program_include,
  dependencies: [glib, libbypass4netns],
)
json_source = files('common/json.c')
oci_source = files('oci.c')

daemon_sources = json_source + oci_source + files(
  'admit.c',
  'bypass4netns.c',
  'endpoint.c',
  'fdstore.c',
  'handover.c',
  'keeper.c',
  'sandbox.c',
  'worker.c',
)
executable(
  'bypass4netns',
  daemon_sources,
  dependencies: [common, json_glib, libcap, libseccomp],
  install: true,
  install_rpath: program_rpath,
)

if get_option('systemd_user_dir') != ''
  install_data('systemd/bypass4netns.socket', install_dir: get_option('systemd_user_dir'))
  configure_file(
    input: 'systemd/bypass4netns.service.in',
    output: 'bypass4netns.service',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: get_option('systemd_user_dir'),
  )
endif
