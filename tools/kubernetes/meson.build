executable(
  'b4ns-kube',
  files('host-ports.c', 'main.c'),
  engines_wrapper,
  include_directories: include_directories('../engines'),
  dependencies: [client, libbypass4netns_oci],
  install: true,
  install_rpath: program_rpath,
)

kubernetes_setup = files('containerd.c', 'host-ports.c', 'node.c', 'setup.c')
