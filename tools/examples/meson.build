executable('supervise', 'supervise.c', dependencies: libbypass4netns)
install_data('supervise.c', install_dir: get_option('datadir') / 'doc/bypass4netns')
