insides = declare_dependency(
  link_with: internals,
  include_directories: [public_include, private_include, program_include],
  dependencies: library_dependencies + support,
)

subdir('bench')
subdir('probes')

# These need neither root nor a network, and are what "meson test" runs, with the fuzzers' corpus.
foreach name : ['policy', 'settings']
  test(
    name,
    executable('probe-' + name, 'unit' / name + '.c', dependencies: insides),
    args: '--seed=R02S0123456789abcdef0123456789abcdef',
    protocol: 'tap',
  )
endforeach

# These make containers, so tests/run runs them.
foreach name : ['api', 'life']
  executable('probe-' + name, 'unit' / name + '.c', 'unit/rig.c', dependencies: insides)
endforeach

foreach name : ['call', 'procfs', 'settings']
  fuzzers += {name: {'dependencies': insides}}
endforeach
if not get_option('core_only') and libcurl.found()
  fuzzers += {'etcd': {'dependencies': insides}}
endif
fuzzers += {
  'ruleset': {
    'dependencies': [
      insides,
      declare_dependency(link_args: '-Wl,--wrap=netlink_ask,--wrap=netlink_read_events'),
    ],
  },
}
foreach name, needs : fuzzers
  fuzzer = executable(
    'probe-fuzz-' + name,
    'fuzz' / name + '.c',
    get_option('fuzzers') ? [] : 'fuzz/replay.c',
    link_args: get_option('fuzzers') ? '-fsanitize=fuzzer' : [],
    # tests/run runs it from beside the installed programs.
    build_rpath: program_rpath,
    kwargs: needs,
  )
  if not get_option('fuzzers')
    test(
      'corpus-' + name,
      fuzzer,
      args: meson.current_source_dir() / 'fuzz/corpus' / name,
      env: {'G_DEBUG': 'fatal-warnings'},
    )
  endif
endforeach
