# Programs for the test containers, which have none of our libraries.
probes = ['race', 'ways'] + (host_machine.cpu_family() == 'x86_64' ? ['i386'] : [])
foreach name : probes
  executable(
    'probe-' + name,
    name + '.c',
    link_args: '-static',
    override_options: 'b_sanitize=none',
    dependencies: dependency('threads'),
  )
endforeach

executable(
  'probe-unguarded',
  'unguarded.c',
  daemon_sources,
  common_sources,
  link_args: '-Wl,--wrap=container_is_strict,--wrap=sock_set_int',
  dependencies: insides,
)
