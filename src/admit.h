#pragma once

#include "bypass4netns-oci.h"
#include "daemon.h"

/*
 * Supervises a filter that a runtime handed over. nerdctl_id is that of the registration on whose
 * listener it came, or NULL. On failure nothing has changed, and the error's code is an errno. If
 * the daemon is short of descriptors, a port that cannot be had for that reason is a failure too.
 */
bool admit(struct daemon *daemon, const struct b4ns_oci_handover *handover, const char *nerdctl_id,
	   bool is_short, GError **error);
