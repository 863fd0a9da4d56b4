#pragma once

#include "bypass4netns-oci.h"

/* The notify descriptor; or if the message cannot be read, the first that came with it; or -1. */
int handover_get_first_fd(const struct b4ns_oci_handover *handover);
