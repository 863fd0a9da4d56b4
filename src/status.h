#pragma once

#include "registration.h"

/* These fill in a JSON object. Listing sockets reads the tables of the container's processes. */
void status_describe_daemon(JsonObject *json, const struct daemon *daemon);
void status_describe_container(JsonObject *json, const struct daemon *daemon,
			       struct b4ns_container *container, bool with_sockets);
void status_describe_connection(JsonObject *json, const struct b4ns_connection *connection);
void status_describe_registration(JsonObject *json, const struct registration *registration);
