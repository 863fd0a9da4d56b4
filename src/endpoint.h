#pragma once

#include <stdbool.h>
#include <sys/socket.h>

/* Makes the path's folder, and locks it against other starting daemons. Exits on failure. */
int endpoint_lock(const char *path);
void endpoint_unlock(int lock);

/* These return a descriptor or a negative errno. */
/* -EADDRINUSE if someone listens there, -ENOTSOCK if it is another kind of file. */
int endpoint_listen(const char *path, int type);
/* -EPERM if the caller is another user; *peer says who it is. */
int endpoint_accept(int listener, int flags, struct ucred *peer);
/* Whether the path still leads to this listener. */
bool endpoint_is_at(int listener, const char *path);
/* Why endpoint_listen() failed, from a positive errno. */
const char *endpoint_explain(int error);

/* Whether a file can be written there, found out without making it. Sets errno if not. */
bool endpoint_can_write(const char *path);
/* Says which process serves a socket. Sets errno on failure. */
bool endpoint_write_pid(const char *path);
