module_folder = 'bypass4netns'
place = configuration_data()
place.set_quoted('ETCD_MODULE_LIBDIR', get_option('prefix') / get_option('libdir'))
place.set_quoted('ETCD_MODULE_FOLDER', module_folder)
place.set_quoted('ETCD_MODULE_FILE', 'etcd.so')

# The part in the core library: it reads the settings and loads the module.
cluster_sources = [files('cluster.c'), configure_file(output: 'place.h', configuration: place)]
