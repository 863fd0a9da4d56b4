#pragma once

#include "api.h"

/* nerdctl's routes. */
bool bypass_list(struct api_call *call, GError **error);
bool bypass_start(struct api_call *call, GError **error);
bool bypass_stop(struct api_call *call, GError **error);

/* A b4ns_log_fn. A line about one of nerdctl's containers goes to its own log too. */
void bypass_log(enum b4ns_log_level level, const char *message, void *daemon);
void bypass_write_pids(const struct daemon *daemon);
/* Each container's socket and pid file. */
void bypass_remove_files(const struct daemon *daemon);
