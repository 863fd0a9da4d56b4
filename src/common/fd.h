#pragma once

#include <glib.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

/* Closes *fd unless it is negative, and leaves errno alone. */
void fd_close(int *fd);
#define auto_fd __attribute__((cleanup(fd_close))) int

/* Whether it is a seccomp notify descriptor. */
bool fd_is_filter(int fd);
/* Appends all that is left. Fails with errno set: EFBIG once text has more than most bytes. */
bool fd_read_all(int fd, GString *text, size_t most);
/* Whether fd becomes readable in time. For a process's, that is when it has ended. */
bool fd_wait(int fd, int seconds);
/* The same for any of poll()'s events, and a time on the monotonic clock. */
bool fd_wait_until(int fd, short events, gint64 deadline);
