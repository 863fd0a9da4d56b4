executable(
  'b4ns-seccomp-gen',
  'seccomp-gen/main.c',
  dependencies: [common, support, libbypass4netns_oci, libcap],
  install: true,
  install_rpath: program_rpath,
)

executable(
  'b4ns-run',
  files('run/inside.c', 'run/main.c', 'run/namespaces.c', 'run/run.c', 'run/stack.c'),
  dependencies: common,
  install: true,
  install_rpath: program_rpath,
)

install_data('apparmor/bypass4netns', install_dir: get_option('datadir') / 'bypass4netns/apparmor')

subdir('engines')
subdir('kubernetes')
subdir('ctl')
subdir('cni')
subdir('crun-plugin')
subdir('trace')
subdir('examples')
subdir('completion')
