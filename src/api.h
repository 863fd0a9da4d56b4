#pragma once

#include "daemon.h"
#include "http.h"

/* Returns the whole response. A request that is refused changes nothing. */
GString *api_serve(struct daemon *daemon, const struct http_request *request, const char *body,
		   pid_t peer);
