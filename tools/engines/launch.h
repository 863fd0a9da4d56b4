#pragma once

#include <glib.h>
#include <stdbool.h>

/* The daemon's socket. NULL if XDG_RUNTIME_DIR is not set. */
char *launch_get_listener(GError **error);
/* Whether a daemon is listening that can serve containers made in or below our user namespace. */
bool launch_is_done(const char *listener);
/* Makes it so. Only a caller in the host's network namespace may start the daemon by itself. */
bool launch_daemon(const char *listener, bool on_host, GError **error);
/*
 * Tells a daemon that was started for the engines whether to stay once it has no container.
 * Returns whether there is one.
 */
bool launch_set_wanted(bool wanted);
