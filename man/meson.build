install_man(
  'b4ns-run.1',
  'b4ns-seccomp-gen.1',
  'bypass4netns-security.7',
  'bypass4netns-speed.7',
  'bypass4netns.1',
  'bypass4netns.7',
)

# The libraries' pages take their signatures and descriptions from the headers.
foreach name : ['bypass4netns', 'bypass4netns-oci']
  custom_target(
    input: ['../include' / name + '.h', 'lib' + name + '.3.in'],
    output: 'lib' + name + '.3',
    command: [find_program('reference.py'), '@INPUT@'],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man3',
  )
endforeach
