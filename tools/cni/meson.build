executable(
  'b4ns-cni',
  'main.c',
  dependencies: client,
  install: true,
  install_dir: get_option('libexecdir') / 'cni',
  install_rpath: program_rpath == '' ? '' : '$ORIGIN/../' + program_rpath.replace('$ORIGIN/', ''),
)
