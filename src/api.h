#pragma once

#include "common/http.h"
#include "daemon.h"

/* Returns the whole response. A request that is refused changes nothing. */
GString *api_serve(struct daemon *daemon, const struct http_request *request, const char *body,
		   pid_t peer);
