#pragma once

#include "registration.h"

/* These append one JSON object. Listing sockets reads the tables of the container's processes. */
void status_describe_daemon(GString *json, const struct daemon *daemon);
void status_describe_container(GString *json, const struct daemon *daemon,
			       struct b4ns_container *container, bool with_sockets);
void status_describe_registration(GString *json, const struct registration *registration);
