# What the programs share. Like them, it sees only the public header.
program_include = include_directories('.')
common_sources = files(
  'common/cli.c',
  'common/fd.c',
  'common/passing.c',
  'common/process.c',
  'common/turn.c',
)
common = declare_dependency(
  link_with: static_library('common', common_sources, dependencies: [glib, libbypass4netns]),
  include_directories: program_include,
  dependencies: [glib, libbypass4netns],
)
client = declare_dependency(
  link_with: static_library('client', 'common/client.c', dependencies: [common, support]),
  dependencies: [common, support],
)
oci_source = files('oci.c', 'settings.c')

worker_sources = oci_source + files(
  'admit.c',
  'api.c',
  'base.c',
  'bypass.c',
  'claim-settings.c',
  'claim-store.c',
  'claim.c',
  'claims.c',
  'endpoint.c',
  'fdstore.c',
  'flags.c',
  'http.c',
  'keeper.c',
  'sandbox.c',
  'server.c',
  'status.c',
  'worker.c',
)
daemon_sources = worker_sources + files('bypass4netns.c')
worker_dependencies = [common, support, libcap, libseccomp]
worker = static_library('worker', worker_sources, dependencies: worker_dependencies)

foreach program : ['bypass4netns', 'bypass4netnsd']
  executable(
    program,
    program + '.c',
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
install_man(meson.project_source_root() / 'man/bypass4netnsd.1')

fuzz_folder = meson.project_source_root() / 'tests/fuzz'
foreach name : get_option('tests') ? ['config-file', 'request'] : []
  executable(
    'probe-fuzz-' + name,
    fuzz_folder / name + '.c',
    get_option('fuzzers') ? [] : fuzz_folder / 'replay.c',
    link_args: get_option('fuzzers') ? '-fsanitize=fuzzer' : [],
    link_with: worker,
    dependencies: worker_dependencies,
    # The tests run it from beside the installed programs.
    build_rpath: program_rpath,
  )
endforeach
