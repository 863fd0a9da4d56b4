# Errors, JSON and files: for the OCI library, the etcd module and the programs. It knows none of them.
support = declare_dependency(
  link_with: static_library(
    'support',
    files('fail.c', 'json.c', 'splice.c'),
    dependencies: [glib, json_glib],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  include_directories: include_directories('.'),
  dependencies: [glib, json_glib],
)
