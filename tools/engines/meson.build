engines_shared = files(
  'cache.c',
  'containers-conf.c',
  'helpers.c',
  'launch.c',
  'notes.c',
  'reservation.c',
  'rootlesskit.c',
  'runtime.c',
  'spec.c',
  'system.c',
  'toml.c',
)

engines_wrapper = engines_shared + files('grants.c', 'wrapper.c')

executable(
  'b4ns-hook',
  files(
    'api-proxy.c',
    'docker-ports.c',
    'docker.c',
    'forwarder-wrapper.c',
    'forwarder.c',
    'hook.c',
    'network.c',
    'podman-wrapper.c',
    'podman.c',
    'pods.c',
    'runtime-wrapper.c',
    'storage.c',
    'takeover.c',
  ),
  engines_wrapper,
  dependencies: [client, libbypass4netns_oci],
  install: true,
  install_rpath: program_rpath,
)

setup_dependency = declare_dependency(
  sources: engines_shared + files(
    'files.c',
    'podman-info.c',
    'setup-docker.c',
    'setup-nerdctl.c',
    'setup-podman.c',
    'setup.c',
  ),
  include_directories: include_directories('.'),
  dependencies: [client, libbypass4netns_oci],
)

install_man(
  meson.project_source_root() / 'man/bypass4netns-engines.7',
  meson.project_source_root() / 'man/bypass4netns-kubernetes.7',
)

# Users never run these programs, so the page of each is a link.
foreach program, page : {'b4ns-hook': 'engines', 'b4ns-kube': 'kubernetes', 'b4ns-cni': 'kubernetes'}
  configure_file(
    input: meson.project_source_root() / 'man/link.in',
    output: program + '.1',
    configuration: {'page': page},
    install_dir: get_option('mandir') / 'man1',
  )
endforeach
