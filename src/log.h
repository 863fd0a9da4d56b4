#pragma once

#include "bypass4netns.h"

/* Logs a line about a container, and copies it. It may be called from any thread. */
void log_for_container(struct b4ns_container *container, enum b4ns_log_level level,
		       const char *message, void *unused);
/*
 * From now on, the container's lines have this name, and are copied to this file. Either may be "".
 * With NULL for the container, what owner has asked for ends.
 */
void log_follow(const void *owner, const struct b4ns_container *container, const char *name,
		const char *path);
/* A copy of the first name that the container was given, or NULL. Any thread may call this. */
char *log_find_name(const struct b4ns_container *container);
/* Opens such a file, making it if need be. Fails with errno set. */
int log_open_copy(const char *path);
/* Forgets the copies of the process that this one is a fork of. */
void log_reset(void);
