#pragma once

#include "request.h"

/* The routes under /v1/bypass. */
bool nerdctl_list(struct request *request, GError **error);
bool nerdctl_start(struct request *request, GError **error);
bool nerdctl_stop(struct request *request, GError **error);

void nerdctl_write_pids(const struct daemon *daemon);
/* Each container's socket and pid file. */
void nerdctl_remove_files(const struct daemon *daemon);
