#pragma once

#include "json.h"

/*
 * Makes one request of the daemon at socket, and returns its answer. body may be NULL. On failure
 * the error's message is one line for the user, and its code is the HTTP status or a negative
 * errno: -ENOENT or -ECONNREFUSED if there is no daemon.
 */
JsonObject *client_request(const char *socket, const char *method, const char *path,
			   JsonObject *body, GError **error);
/* Whether that is why it failed. */
bool client_found_no_daemon(const GError *error);
/* "/v1/COLLECTION/ID" and then rest, with the id escaped. */
char *client_path(const char *collection, const char *id, const char *rest);
