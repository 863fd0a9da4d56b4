executable(
  'b4ns-kube',
  files('../engines/reservation.c', 'host-ports.c', 'main.c'),
  engines_shared,
  include_directories: include_directories('../engines'),
  dependencies: [client, libbypass4netns_oci],
  install: true,
  install_rpath: program_rpath,
)

kubernetes_setup = files('containerd.c', 'host-ports.c', 'node.c', 'setup.c')

install_man(
  meson.project_source_root() / 'man/b4ns-kube.1',
  meson.project_source_root() / 'man/bypass4netns-kubernetes.7',
)
