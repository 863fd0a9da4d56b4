install_man(
  'b4ns-run.1',
  'b4ns-seccomp-gen.1',
  'bypass4netns-security.7',
  'bypass4netns.1',
  'bypass4netns.7',
  'libbypass4netns.3',
)
