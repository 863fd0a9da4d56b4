#pragma once

#include "bypass4netns.h"

/* Logs a line about a container, and copies it. It may be called from any thread. */
void log_for_container(struct b4ns_container *container, enum b4ns_log_level level,
		       const char *message, void *unused);
/* From now on, copies the container's lines to this file too. With "", owner's copying ends. */
void log_copy(const void *owner, const struct b4ns_container *container, const char *path);
/* Opens such a file, making it if need be. Fails with errno set. */
int log_open_copy(const char *path);
/* Forgets the copies of the process that this one is a fork of. */
void log_reset(void);
