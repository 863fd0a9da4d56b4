plugin_symbols = meson.current_source_dir() / 'plugin.map'
shared_module(
  'crun',
  'plugin.c',
  name_prefix: '',
  dependencies: [common, support, libbypass4netns_oci, dependency('threads')],
  # crun calls dlclose(), and glib's types cannot be unloaded.
  link_args: ['-Wl,--version-script=' + plugin_symbols, '-Wl,-z,nodelete'],
  link_depends: plugin_symbols,
  install: true,
  install_dir: get_option('libdir') / 'bypass4netns',
  install_rpath: program_rpath == '' ? '' : '$ORIGIN/..',
)
custom_target(
  output: 'bypass4netns-crun.7',
  command: ['echo', '.so man1/bypass4netns.1'],
  capture: true,
  install: true,
  install_dir: get_option('mandir') / 'man7',
)

if get_option('tests')
  executable(
    'probe-alarm',
    '../../tests/unit/alarm.c',
    link_with: internals,
    include_directories: private_include,
    dependencies: glib,
  )
endif
