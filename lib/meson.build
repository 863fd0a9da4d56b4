library_sources = files(
  'calls/bind.c',
  'calls/call.c',
  'calls/connect.c',
  'calls/datagram.c',
  'calls/decode.c',
  'calls/epoll_ctl.c',
  'calls/handshake.c',
  'calls/listen.c',
  'calls/message.c',
  'calls/name.c',
  'calls/parked.c',
  'calls/send.c',
  'calls/service.c',
  'calls/sockopt.c',
  'config.c',
  'container.c',
  'context.c',
  'event.c',
  'features.c',
  'loop.c',
  'network/diag.c',
  'network/engine.c',
  'network/enter.c',
  'network/firewall.c',
  'network/identity.c',
  'network/netlink.c',
  'network/network.c',
  'network/pasta.c',
  'network/routes.c',
  'network/standalone.c',
  'network/stock.c',
  'notify/channel.c',
  'notify/deputy.c',
  'notify/helper.c',
  'notify/procfs.c',
  'notify/task.c',
  'peers/datagrams.c',
  'peers/directory.c',
  'peers/entrance.c',
  'peers/flows.c',
  'peers/listener.c',
  'peers/peer.c',
  'peers/port.c',
  'peers/probe.c',
  'peers/publish.c',
  'peers/redirect.c',
  'peers/relay.c',
  'peers/status.c',
  'policy/address.c',
  'policy/decide.c',
  'policy/mapping.c',
  'policy/rewrite.c',
  'policy/rules.c',
  'profile/filter.c',
  'profile/traps.c',
  'settings.c',
  'socket.c',
  'store/resume.c',
  'store/state.c',
  'store/store.c',
  'switch/home.c',
  'switch/install.c',
  'switch/instances.c',
  'switch/names.c',
  'switch/options.c',
  'switch/outbound.c',
  'switch/pin.c',
  'switch/records.c',
  'switch/registration.c',
  'switch/renumber.c',
  'switch/roll.c',
  'switch/sock.c',
  'switch/twin.c',
  'verdict.c',
)
library_dependencies = [glib, libcap, libmnl, libseccomp]
private_include = include_directories('.')
subdir('etcd')

# Everything, with its inner names still visible: for the two libraries below, and for unit tests.
internals = static_library(
  'internals',
  library_sources,
  cluster_sources,
  include_directories: public_include,
  dependencies: library_dependencies,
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
  version: '0.1.0',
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
