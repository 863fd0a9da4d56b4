#pragma once

#include "notify/call.h"

/*
 * Each puts a new, non-blocking socket in the place of the call's, taking *fresh. The result is 0,
 * or the enum b4ns_reason why the old socket stays, or -ENOENT if the call was cancelled.
 */

/* cookie is that of a socket of the old one's kind; for any other kind it is 0. */
int install_socket(struct call *call, int *fresh, uint64_t cookie);
/* Hands the old socket over in *old. Follow with install_copies(). */
int install_beside(struct call *call, int *fresh, int *old);
/* Replaces the duplicates too, where that is still to do for the call's socket. */
int install_copies(struct call *call);

/* Whether no other process has the call's socket. This is slow. */
bool install_is_unshared(struct call *call);
