#pragma once

#include <glib.h>
#include <stdbool.h>

/* The daemon's socket. NULL if XDG_RUNTIME_DIR is not set. */
char *launch_get_listener(GError **error);
/* Fails unless a daemon can serve containers in or below our user namespace, or systemd start one.
 */
bool launch_check(GError **error);
/*
 * Finds or starts such a daemon. A caller outside the host's network must not give may_start. Only
 * systemd is asked then, and the error is ENOTCONN if that does not help.
 */
bool launch_daemon(const char *listener, bool may_start, GError **error);
/* As launch_check(), for a runtime of the set-up's that runs this b4ns-hook. */
bool launch_check_hook(const char *hook, GError **error);
/* Fails with the line of the daemon's config file that has a mistake. */
bool launch_check_config(GError **error);
/* Remembers whether the daemon has said that it has rules for every container. */
void launch_note_rules(bool has_rules);
/* For a daemon that does not answer. Sets mistake if its config file has one. */
bool launch_may_have_rules(GError **mistake);
/*
 * Tells a daemon that was started for the engines whether to stay once it has no container.
 * Returns whether there is one.
 */
bool launch_set_wanted(bool wanted);
