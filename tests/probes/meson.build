# Programs for the test containers, which have none of our libraries.
probes = ['hasty', 'race', 'ways'] + (host_machine.cpu_family() == 'x86_64' ? ['i386'] : [])
foreach name : probes
  executable(
    'probe-' + name,
    name + '.c',
    link_args: '-static',
    override_options: 'b_sanitize=none',
    dependencies: dependency('threads'),
  )
endforeach

wraps = []
foreach name : [
  'call_can_be_raced',
  'call_fail',
  'container_is_strict',
  'decode_call',
  'seal_connection',
  'seal_listener',
  'sock_set_int',
  'store_restore',
]
  wraps += '-Wl,--wrap=' + name
endforeach

executable(
  'probe-unguarded',
  'unguarded.c',
  daemon_sources,
  common_sources,
  link_args: wraps,
  dependencies: insides,
)

executable('probe-judge', 'judge.c', dependencies: insides)
