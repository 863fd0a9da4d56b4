#pragma once

#include "registration.h"

struct deferred *deferred_new(struct daemon *daemon);
void deferred_free(struct deferred *deferred);

/* Call it before a registration ends because its process has. */
void deferred_note_end(const struct registration *registration);
/* Takes the ports that may be left over out of a new registration. Returns whether it had any. */
bool deferred_set_aside(struct registration *registration);
/* Publishes those of them that have become free. */
void deferred_catch_up(struct deferred *deferred);
