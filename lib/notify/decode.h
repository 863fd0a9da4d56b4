#pragma once

#include "notify/call.h"

bool decode_is_ours(struct channels *channels, const struct seccomp_data *data);
/* Sets the call's kind and arguments. Fails if they are in memory that cannot be read. */
int decode_call(struct call *call);
