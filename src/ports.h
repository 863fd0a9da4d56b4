#pragma once

#include "registration.h"

/* Whether two registrations are for the same network namespace, as far as is known. */
bool ports_are_shared(const struct registration *a, const struct registration *b);
/*
 * Lets config publish the ports that are held for the registration: by itself, by others for the
 * same network namespace, and by old, which it replaces and which may be NULL.
 */
void ports_borrow(struct b4ns_config *config, const struct registration *registration,
		  const struct registration *old);
/* Holds its ports in a config of its own, for a container that is yet to come. All or none. */
bool ports_reserve(struct registration *registration, const struct registration *old,
		   GError **error);
/* Gives the container all of its settings, in place of old's ports. All or none. */
bool ports_publish(const struct registration *registration, struct b4ns_container *container,
		   const struct registration *old, GError **error);
/* Takes its ports from its container, but for those that another registration has there too. */
void ports_withdraw(const struct registration *registration);
