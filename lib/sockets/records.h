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
/* Keeps the names that a server is to see on a host socket. Returns false at the limit. */
bool records_name_client(struct records *records, int fd, uint64_t cookie,
			 const struct address *peer, const struct address *local);
