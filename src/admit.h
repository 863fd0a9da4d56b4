#pragma once

#include "bypass4netns-oci.h"
#include "daemon.h"

/*
 * Supervises a filter that a runtime handed over to the socket at this path. An error's code is an
 * errno. If the daemon is short of descriptors, a port that cannot be had for that reason is a
 * failure too.
 */
bool admit(struct daemon *daemon, struct b4ns_oci_handover *handover, const char *socket,
	   bool is_short, GError **error);
