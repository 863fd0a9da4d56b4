#pragma once

#include <sys/epoll.h>

/* epoll_ctl on the file behind fd, as if our descriptor for it had this number. */
int renumbered_epoll_ctl(int instance, int operation, int fd, int number, struct epoll_event event);
