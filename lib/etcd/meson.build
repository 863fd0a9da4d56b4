module_folder = 'bypass4netns'
place = configuration_data()
place.set_quoted('ETCD_MODULE_LIBDIR', get_option('prefix') / get_option('libdir'))
place.set_quoted('ETCD_MODULE_FOLDER', module_folder)
place.set_quoted('ETCD_MODULE_FILE', 'etcd.so')

# The part in the core library: it reads the settings and loads the module.
cluster_sources = [files('cluster.c'), configure_file(output: 'place.h', configuration: place)]

libcurl = dependency('libcurl', version: '>= 7.74', required: get_option('etcd'))
if not libcurl.found()
  subdir_done()
endif

# What reads etcd's answers and knows nothing of the network.
record_sources = files(
  'answer.c',
  'mirror.c',
  'own.c',
  '../policy/address.c',
)
module_include = [public_include, private_include]
shared_module(
  'etcd',
  'http.c',
  'session.c',
  record_sources,
  name_prefix: '',
  include_directories: module_include,
  dependencies: [support, libcurl],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('libdir') / module_folder,
)
install_man(meson.project_source_root() / 'man/bypass4netns-cluster.7')

fuzzers += {
  'etcd': {
    'sources': record_sources,
    'include_directories': module_include,
    'dependencies': support,
  },
}
