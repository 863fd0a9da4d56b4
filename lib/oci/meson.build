# libbypass4netns-oci. It keeps json-glib out of the core, and sees only the core's public header.
oci_internals = static_library(
  'oci-internals',
  files(
    'admit.c',
    'compile.c',
    'dialect.c',
    'handover.c',
    'listener.c',
    'merge.c',
    'pid.c',
    'profile.c',
    'rule.c',
    'schema.c',
    'settings.c',
    'socketcall.c',
    'supervisor.c',
    'term.c',
  ),
  dependencies: [
    libbypass4netns,
    libseccomp,
    support.partial_dependency(compile_args: true, includes: true),
  ],
  link_whole: support_archive,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

oci_symbols = meson.current_source_dir() / 'libbypass4netns-oci.map'
libbypass4netns_oci = declare_dependency(
  link_with: shared_library(
    'bypass4netns-oci',
    link_whole: oci_internals,
    dependencies: [libbypass4netns, glib, json_glib, libseccomp],
    link_args: '-Wl,--version-script=' + oci_symbols,
    link_depends: oci_symbols,
    version: '0.3.0',
    install: true,
    install_rpath: program_rpath == '' ? '' : '$ORIGIN',
  ),
  dependencies: libbypass4netns,
)
meson.override_dependency('bypass4netns', libbypass4netns)
meson.override_dependency('bypass4netns-oci', libbypass4netns_oci)
install_headers(meson.project_source_root() / 'include/bypass4netns-oci.h')

# As for the core, the archive holds one object whose inner names are local.
oci_object = custom_target(
  input: oci_internals,
  output: 'merged.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@'],
)
custom_target(
  input: custom_target(
    input: oci_object,
    output: 'bypass4netns-oci.o',
    command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'],
  ),
  output: 'libbypass4netns-oci.a',
  command: [find_program('ar'), 'rcsD', '@OUTPUT@', '@INPUT@'],
  install: true,
  install_dir: get_option('libdir'),
)

import('pkgconfig').generate(
  name: 'bypass4netns-oci',
  description: 'Hand-overs, settings and seccomp profiles of OCI runtimes, for libbypass4netns',
  libraries: ['-L${libdir}', '-lbypass4netns-oci'],
  requires: 'bypass4netns',
  requires_private: [glib, json_glib, libseccomp],
)

foreach name : ['handover', 'profile']
  fuzzers += {name: {'dependencies': [glib, libbypass4netns_oci]}}
endforeach
