#pragma once

#include "bypass4netns.h"

struct handovers;

/* listener is borrowed. Exits on failure. */
struct handovers *handovers_new(int listener, struct b4ns_context *context,
				struct b4ns_config *base);
void handovers_free(struct handovers *handovers);
/* Call handovers_dispatch() when this is readable. */
int handovers_get_fd(const struct handovers *handovers);
void handovers_dispatch(struct handovers *handovers);
