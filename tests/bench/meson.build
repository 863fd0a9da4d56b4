# Static, so that the workloads also stand for programs that cannot be preloaded.
programs = {
  'b4ns-load': 'load.c',
  'probe-bare': 'floor.c',
  'probe-datagrams': 'datagrams.c',
  'probe-delay': 'delay.c',
  'probe-floor': 'floor.c',
}
foreach name, source : programs
  executable(
    name,
    source,
    link_args: '-static',
    override_options: 'b_sanitize=none',
    dependencies: dependency('threads'),
  )
endforeach
