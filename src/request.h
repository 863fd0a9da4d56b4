#pragma once

#include "daemon.h"
#include "json.h"

/* A request of the API's, for the route that it matched. */
struct request {
	struct daemon *daemon;
	const char *id;	  /* what stood for the route's "*" */
	JsonObject *body; /* empty if none came */
	pid_t peer;
	JsonObject *answer; /* for the route to fill in */
	JsonArray *list;    /* or else one that it makes */
};
