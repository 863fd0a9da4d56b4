# Programs for the test containers, which have none of our libraries.
probes = ['race', 'ways'] + (host_machine.cpu_family() == 'x86_64' ? ['i386'] : [])
foreach name : probes
  executable(
    'probe-' + name,
    'probes' / name + '.c',
    link_args: '-static',
    override_options: 'b_sanitize=none',
    dependencies: dependency('threads'),
  )
endforeach

insides = declare_dependency(
  link_with: internals,
  include_directories: [public_include, private_include, program_include],
  dependencies: library_dependencies + support,
)

executable(
  'probe-unguarded',
  'probes/unguarded.c',
  daemon_sources,
  common_sources,
  link_args: '-Wl,--wrap=container_is_strict,--wrap=sock_set_int',
  dependencies: insides,
)

executable('probe-policy', 'unit/policy.c', dependencies: insides)
executable('probe-api', 'unit/api.c', dependencies: insides)

fuzzers = {
  'call': [],
  'procfs': [],
  'settings': [],
}
foreach name, sources : fuzzers
  executable(
    'probe-fuzz-' + name,
    'fuzz' / name + '.c',
    sources,
    get_option('fuzzers') ? [] : 'fuzz/replay.c',
    link_args: get_option('fuzzers') ? '-fsanitize=fuzzer' : [],
    dependencies: insides,
  )
endforeach
