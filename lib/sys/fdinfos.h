#pragma once

#include <sys/types.h>

#include "sys/loop.h"

/* The fdinfo files that have been read lately for one container's threads. */
struct fdinfos;

struct fdinfos *fdinfos_new(struct loop *loop);
void fdinfos_free(struct fdinfos *fdinfos);
/* As much as fits, with a NUL. Returns its length, or a negative errno. */
int fdinfos_read(struct fdinfos *fdinfos, pid_t tid, int fd, char *text, size_t size);
