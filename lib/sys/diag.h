#pragma once

#include "policy/address.h"

/* Looks up the TCP connections of one network namespace. Any thread may use it. */
struct diag;

/* Takes a NETLINK_SOCK_DIAG socket of that namespace. Without one, nothing is ever found. */
struct diag *diag_new(int netlink);
struct diag *diag_ref(struct diag *diag);
void diag_unref(struct diag *diag);

/* The cookie of the connection with these ends, even a half-made or a closing one; or 0. */
uint64_t diag_find(struct diag *diag, const struct address *local, const struct address *peer);

/* How far the server's end has come, for a connection that its client has not closed. */
enum diag_stage {
	DIAG_REQUESTED,
	DIAG_QUEUED,
	DIAG_ACCEPTED, /* or we cannot tell */
};

enum diag_stage diag_get_stage(struct diag *diag, const struct address *local,
			       const struct address *peer);
