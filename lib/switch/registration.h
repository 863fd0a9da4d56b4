#pragma once

#include "notify/call.h"

/* Where the call's socket is registered with epoll: struct registration. NULL if we cannot tell. */
GArray *registrations_find(struct call *call, uint64_t inode, bool thoroughly);
/* EPOLL_CTL_ADD or EPOLL_CTL_DEL for each of them, on the socket behind fd. */
int registrations_apply(struct call *call, const GArray *registrations, int operation, int fd);
