# Errors, text, JSON and files: for the OCI library and the programs.
support_archive = static_library(
  'support',
  files('fail.c', 'file.c', 'json-edit.c', 'json.c', 'text.c'),
  dependencies: [glib, json_glib],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
support = declare_dependency(
  link_with: support_archive,
  include_directories: include_directories('.'),
  dependencies: [glib, json_glib],
)
