module_folder = 'bypass4netns'
place = configuration_data()
place.set_quoted('ETCD_MODULE_LIBDIR', get_option('prefix') / get_option('libdir'))
place.set_quoted('ETCD_MODULE_FOLDER', module_folder)
place.set_quoted('ETCD_MODULE_FILE', 'etcd.so')

# The part in the core library: it reads the settings and loads the module.
cluster_sources = [files('cluster.c'), configure_file(output: 'place.h', configuration: place)]

libcurl = dependency('libcurl', version: '>= 7.74')
shared_module(
  'etcd',
  'answer.c',
  'http.c',
  'mirror.c',
  'own.c',
  'session.c',
  '../policy/address.c',
  name_prefix: '',
  include_directories: [public_include, private_include],
  dependencies: [glib, json_glib, libcurl],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('libdir') / module_folder,
)
