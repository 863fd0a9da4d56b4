engines_shared = files(
  'cache.c',
  'containers-conf.c',
  'helpers.c',
  'launch.c',
  'rootlesskit.c',
  'runtime.c',
  'spec.c',
  'system.c',
  'toml.c',
)

executable(
  'b4ns-hook',
  files(
    'api-proxy.c',
    'docker-ports.c',
    'docker.c',
    'forwarder-wrapper.c',
    'forwarder.c',
    'hook.c',
    'nerdctl-ports.c',
    'network.c',
    'podman-wrapper.c',
    'podman.c',
    'pods.c',
    'reservation.c',
    'runtime-wrapper.c',
    'storage.c',
    'takeover.c',
  ),
  engines_shared,
  dependencies: [client, libbypass4netns_oci],
  install: true,
  install_rpath: program_rpath,
)

setup_dependency = declare_dependency(
  sources: engines_shared + files(
    'files.c',
    'podman-doctor.c',
    'podman-info.c',
    'setup-docker.c',
    'setup-nerdctl.c',
    'setup-podman.c',
    'setup-rootlesskit.c',
    'setup.c',
  ),
  include_directories: include_directories('.'),
  dependencies: [client, libbypass4netns_oci],
)

install_man(
  meson.project_source_root() / 'man/b4ns-hook.1',
  meson.project_source_root() / 'man/bypass4netns-engines.7',
)
