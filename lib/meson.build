# The layers, from the bottom up. Each includes only those before it, which .ci/layers checks.
layers = [
  'policy',
  'sys',
  'model',
  'network',
  'enforce',
  'traffic',
  'sockets',
  'notify',
  'datagrams',
  'ports',
  'switch',
  'verdict',
  'calls',
  'api',
  # The optional features, which the core knows only through model/extras.h.
  'peers',
  'standalone',
  'services',
  'overlay',
  'udp',
  'extras',
]
library_sources = []
is_core = true
foreach layer : layers
  if is_core or layer == 'extras' or not get_option('core_only')
    subdir(layer)
  endif
  is_core = is_core and layer != 'api'
endforeach

library_dependencies = [glib, libcap, libmnl, libseccomp, dependency('threads')]
private_include = include_directories('.')
private_dependencies = []
if not get_option('core_only')
  subdir('etcd')
endif

# Everything, with its inner names still visible: for the two libraries below, and for unit tests.
internals = static_library(
  'internals',
  library_sources,
  include_directories: public_include,
  dependencies: library_dependencies + private_dependencies,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

version_script = meson.current_source_dir() / 'libbypass4netns.map'
shared = shared_library(
  'bypass4netns',
  link_whole: internals,
  dependencies: library_dependencies,
  link_args: '-Wl,--version-script=' + version_script,
  link_depends: version_script,
  version: '0.3.0',
  install: true,
)
libbypass4netns = declare_dependency(link_with: shared, include_directories: public_include)

# One object whose inner names are local, so that they cannot clash with the embedder's.
merged = custom_target(
  input: internals,
  output: 'merged.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@'],
)
sealed = custom_target(
  input: merged,
  output: 'bypass4netns.o',
  command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'],
)
custom_target(
  input: sealed,
  output: 'libbypass4netns.a',
  command: [find_program('ar'), 'rcsD', '@OUTPUT@', '@INPUT@'],
  install: true,
  install_dir: get_option('libdir'),
)

import('pkgconfig').generate(
  name: 'bypass4netns',
  description: 'Host speed for the sockets of rootless containers',
  libraries: ['-L${libdir}', '-lbypass4netns'] + (program_rpath == '' ? [] : ['-Wl,-rpath,${libdir}']),
  requires_private: library_dependencies,
)
