#pragma once

#include "model/container.h"

/* fd is borrowed. A socket that has several descriptors is visited once. */
typedef void (*search_fn)(struct record *record, int fd, void *data);

/* Visits each socket of the container's processes whose record has one of the flags. It is slow. */
void sockets_search(struct b4ns_container *container, uint32_t flags, search_fn visit, void *data);
