#pragma once

#include "spec.h"

/* What the daemon holds for a container until its runtime hands it over. */
struct reservation {
	struct spec *spec;
	const char *id;
	const char *name; /* may be NULL */
	GStrv slow_ports; /* those that the engine keeps; may be NULL */
	bool killable;	  /* the runtime takes WAIT_KILLABLE_RECV */

	/* From reservation_begin(): */
	char *listener, *token, *metadata;
	bool leaves_ports;  /* to the engine */
	unsigned int traps; /* enum b4ns_traps */
};

typedef struct reservation reservation_t;
void reservation_clear(struct reservation *reservation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(reservation_t, reservation_clear)

/*
 * Finds or starts the daemon. If it has rules for every container, a container cannot opt out of
 * those, so this turns CHOICE_OPT_OUT into CHOICE_RULES_ONLY. on_host is as for launch_daemon().
 */
bool reservation_check_opt_out(enum choice *choice, bool on_host, GError **error);
/* Finds or starts the daemon, which checks the settings. The engine may still have the ports. */
bool reservation_begin(struct reservation *reservation, enum choice choice, bool on_host,
		       GError **error);
/* Adds ports that Podman has let go of. */
void reservation_add_ports(struct reservation *reservation, GStrv ports);
/* Reserves the ports, and puts the traps into the container's profile. */
bool reservation_finish(struct reservation *reservation, GError **error);

/* Publishes Podman's ports for all containers in a process's network namespace, until that process
 * ends. */
bool reservation_publish_network(const char *id, pid_t pid, GStrv ports, GStrv slow_ports,
				 GError **error);

/* A mapping as the daemon takes it. ip may be empty. */
char *reservation_format_port(const char *ip, gint64 host, gint64 container, gint64 count);
