#pragma once

#include "policy/address.h"

enum { FIRST_EPHEMERAL = 32768, LAST_EPHEMERAL = 60999 }; /* by the kernel's default */

/* A non-blocking socket, which is a stream but for UDP; or a negative errno. */
int sock_make(int family, int protocol);
/* These give 0 if the option cannot be read. */
int sock_get_int(int fd, int level, int name);
uint64_t sock_get_u64(int fd, int name);
/* SO_SNDTIMEO or SO_RCVTIMEO, in microseconds. */
int64_t sock_get_timeout(int fd, int name);
int sock_set_int(int fd, int level, int name, int value);
int sock_get_state(int fd);
/* The length of its accept queue, or -EINVAL if it does not listen. backlog may be NULL. */
int sock_count_queued(int fd, unsigned int *backlog);
/* Whether a blocking connect would wait. */
bool sock_is_connecting(int fd);

bool sock_get_local(int fd, struct address *address);
/* Unlike getpeername, answers from the first SYN until the socket is disconnected. */
bool sock_get_peer(int fd, struct address *address);
/* The same in one call. */
bool sock_get_peer_of_family(int fd, int family, struct address *address);
/* Whether the socket is as good as new: no connection, not even a failed one. */
bool sock_is_dissolved(int fd);

int sock_bind(int fd, int family, const struct address *address);
/* Leaves the choice of port to connect. */
int sock_bind_ip(int fd, int family, const struct in6_addr *ip);
int sock_connect(int fd, int family, const struct address *address);
/* Ends a connection with a reset, whoever else holds the socket. */
int sock_disconnect(int fd);
