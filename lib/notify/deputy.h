#pragma once

#include <glib.h>

#include "notify/channel.h"
#include "notify/helper.h"

/*
 * Starts a helper that calls work(data) as the waiting thread would. It has our memory as it is
 * now, and of our descriptors only those in keep. owner is the container's user namespace, or
 * negative. Returns NULL and sets errno on failure.
 */
struct helper *deputy_start(const struct channel *channel, const struct slot *slot, int owner,
			    GArray *keep, helper_fn work, void *data);
