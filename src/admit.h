#pragma once

#include "bypass4netns.h"
#include "oci.h"

/* Supervises a filter that a runtime handed over. Returns 0 or a negative errno. */
int admit(struct b4ns_context *context, struct b4ns_config *base, const struct oci_message *message,
	  int notify_fd);
