#pragma once

#include "registration.h"

/* Whether two registrations are for the same network namespace, as far as is known. */
bool ports_are_shared(const struct registration *a, const struct registration *b);
/*
 * Reserves its ports for a container that is yet to come, but for those that another registration
 * of that container has. old, which may be NULL, is about to end. All or none.
 */
bool ports_reserve(struct registration *registration, const struct registration *old,
		   GError **error);
/* Gives config all of its settings, in place of the ports of old, which may be NULL. All or none.
 */
bool ports_publish(struct registration *registration, struct b4ns_config *config,
		   const struct registration *old, GError **error);
/* Whether those of its host ports are free that neither its rivals nor the container have. */
bool ports_check_rest(const struct registration *registration, const GPtrArray *rivals,
		      const struct b4ns_container *container, GError **error);
/* Notes that its ports are all in its container's config. */
void ports_count_as_published(struct registration *registration);
/* Gives up its ports, but for those that another registration of its container has too. */
void ports_release(struct registration *registration);
/* Undoes that, as far as it can. */
void ports_recover(struct registration *registration);
