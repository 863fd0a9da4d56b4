# The benchmark's workloads. Static, so that it also stands for programs that cannot be preloaded.
if get_option('tests')
  executable(
    'b4ns-load',
    'load.c',
    link_args: '-static',
    override_options: 'b_sanitize=none',
    dependencies: dependency('threads'),
  )
endif
