#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>

/* These return a socket or a negative errno. A listener is for this user alone. */
int passing_connect(const char *path, int type);
int passing_listen(const char *path, int type);
/* The uid is -1 if it is not known. */
struct ucred passing_get_peer(int socket);
/* Sends the text, and fd unless that is negative. Returns 0 or a negative errno. */
int passing_send(int socket, const char *text, int fd);
/* Like recv, with a negative errno; appends any descriptors to fds. -EMFILE if some were lost. */
ssize_t passing_receive(int socket, void *buffer, size_t size, GArray *fds, int flags);
/* An array of int that closes its descriptors; set one to -1 to keep it. */
GArray *passing_new_fds(void);
/* Takes the first descriptor and closes the rest; -1 if there is none. */
int passing_take_fd(GArray *fds);
