insides = declare_dependency(
  link_with: internals,
  include_directories: [public_include, private_include, program_include],
  dependencies: library_dependencies + support,
)

subdir('probes')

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
