#pragma once

#include "daemon.h"
#include "http.h"
#include "json.h"

/* A request, for the route that it matched. */
struct api_call {
	struct daemon *daemon;
	const char *id;	  /* what stood for the route's "*" */
	JsonObject *body; /* empty if none came */
	pid_t peer;
	GString *answer; /* JSON; "{}" if the route adds nothing */
};

/* Returns the whole response. */
GString *api_serve(struct daemon *daemon, const struct http_request *request, const char *body,
		   pid_t peer);

/* For routes. */
bool api_check_id(const char *id, GError **error);
/* Checks that a container may have these settings, and their values. Reserves nothing. */
bool api_check_settings(const struct daemon *daemon, const GArray *settings, GError **error);
