#pragma once

#include "network/routes.h"

struct found_namespace {
	int fd; /* negative if there is none */
	bool is_host;
	bool is_outside; /* it is certain that no container of ours made it */
};

/* The network namespace for which that of these routes has this id. */
struct found_namespace namespaces_find(struct routes *routes, int id);
/* The paths at which this network namespace is mounted for processes on the host's network. */
GPtrArray *namespaces_list_mounts(int namespace);
