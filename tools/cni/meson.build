executable(
  'b4ns-cni',
  'main.c',
  dependencies: client,
  install: true,
  install_dir: get_option('libexecdir') / 'cni',
  install_rpath: program_rpath == '' ? '' : '$ORIGIN/../' + program_rpath.replace('$ORIGIN/', ''),
)
install_man(meson.project_source_root() / 'man/b4ns-cni.1')
