# bash-completion loads the file that has the command's name.
completions = get_option('datadir') / 'bash-completion/completions'
install_data('bypass4netns.bash', rename: 'bypass4netns', install_dir: completions)
foreach program : ['b4ns-hook', 'b4ns-kube', 'b4ns-run', 'b4ns-seccomp-gen', 'b4ns-trace', 'b4nsctl', 'bypass4netnsd']
  install_symlink(program, pointing_to: 'bypass4netns', install_dir: completions)
endforeach
