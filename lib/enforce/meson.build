library_sources += files(
  'enforce.c',
  'nftables.c',
  'surroundings.c',
)
