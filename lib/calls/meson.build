library_sources += files(
  'accept.c',
  'bind.c',
  'connect.c',
  'dispatch.c',
  'epoll_ctl.c',
  'listen.c',
  'name.c',
  'send.c',
  'sockopt.c',
)
