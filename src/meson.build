# What the programs share. Like them, it sees only the public header.
program_include = include_directories('.')
common_sources = files(
  'common/cli.c',
  'common/fd.c',
  'common/passing.c',
  'common/process.c',
)
common = declare_dependency(
  link_with: static_library('common', common_sources, dependencies: [glib, libbypass4netns]),
  include_directories: program_include,
  dependencies: [glib, libbypass4netns],
)
client = declare_dependency(
  link_with: static_library('client', 'common/client.c', 'common/http.c', 'common/metrics.c', dependencies: [common, support]),
  dependencies: [common, support],
)

worker_sources = files(
  'admit.c',
  'api.c',
  'base.c',
  'common/http.c',
  'common/metrics.c',
  'ending.c',
  'endpoint.c',
  'events.c',
  'fdstore.c',
  'holder.c',
  'log.c',
  'loop.c',
  'nerdctl.c',
  'numbers.c',
  'ports.c',
  'registration.c',
  'registry.c',
  'sandbox.c',
  'server.c',
  'settings.c',
  'status.c',
  'store.c',
  'threads.c',
  'worker.c',
)
worker_dependencies = [common, support, libbypass4netns_oci, libcap, libseccomp, dependency('threads')]
worker = static_library('worker', worker_sources, dependencies: worker_dependencies)

foreach program : ['bypass4netns', 'bypass4netnsd']
  executable(
    program,
    'main.c',
    c_args: '-DPROGRAM="@0@"'.format(program),
    link_with: worker,
    dependencies: worker_dependencies,
    install: true,
    install_rpath: program_rpath,
  )
  foreach unit : get_option('systemd_user_dir') == '' ? [] : ['service', 'socket']
    configure_file(
      input: 'systemd' / unit + '.in',
      output: program + '.' + unit,
      configuration: {'bindir': get_option('prefix') / get_option('bindir'), 'program': program},
      install_dir: get_option('systemd_user_dir'),
    )
  endforeach
endforeach
custom_target(
  output: 'bypass4netnsd.1',
  command: ['echo', '.so man1/bypass4netns.1'],
  capture: true,
  install: true,
  install_dir: get_option('mandir') / 'man1',
)

if not get_option('tests')
  subdir_done()
endif

# For tests that link the daemon to the library's insides: one object, which has no name but main.
daemon_sources = custom_target(
  input: custom_target(
    input: [static_library('main', 'main.c', dependencies: worker_dependencies), worker, oci_internals],
    output: 'merged.o',
    command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@'],
  ),
  output: 'daemon.o',
  command: [find_program('objcopy'), '--keep-global-symbol=main', '@INPUT@', '@OUTPUT@'],
)

foreach name : ['config-file', 'request']
  fuzzers += {name: {'link_with': worker, 'dependencies': worker_dependencies}}
endforeach
