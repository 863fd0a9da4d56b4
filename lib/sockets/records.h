#pragma once

#include "model/container.h"

struct records;

/* Returns NULL and sets errno on failure. */
struct records *records_new(struct b4ns_container *container);
void records_free(struct records *records);

bool records_are_empty(const struct records *records);
struct record *records_find(const struct records *records, uint64_t cookie);
/*
 * The socket's record, made if need be; NULL at the limit. It lasts while the socket does, or for
 * a listener until it is removed.
 */
struct record *records_ensure(struct records *records, int fd, uint64_t cookie);
void records_remove(struct records *records, uint64_t cookie);

/* For a RECORD_INSIDE or _SIBLING socket that is connecting: lets the other end find it. */
void records_add_caller(struct records *records, struct record *record, int fd);
