library_sources += files(
  'call.c',
  'channel.c',
  'decode.c',
  'held.c',
  'landlock.c',
  'message.c',
  'sending.c',
)
