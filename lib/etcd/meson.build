# Only libcurl's headers: http.c loads the library when a cluster starts.
libcurl = dependency('libcurl', version: '>= 7.74', required: get_option('etcd'))
library_sources += files('cluster.c')
if libcurl.found()
  library_sources += files('answer.c', 'http.c', 'mirror.c', 'own.c', 'session.c')
  private_dependencies += declare_dependency(
    compile_args: '-DWITH_ETCD',
    dependencies: libcurl.partial_dependency(compile_args: true),
  )
endif
install_man(meson.project_source_root() / 'man/bypass4netns-cluster.7')
