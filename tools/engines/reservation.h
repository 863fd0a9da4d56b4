#pragma once

#include "spec.h"

/* What the daemon holds for a container until its runtime hands it over. */
struct reservation {
	struct spec spec;
	const char *id;
	const char *name, *runtime; /* may be NULL */
	GStrv slow_ports;	    /* those that the engine keeps; may be NULL */
	unsigned int traps;	    /* enum b4ns_traps */

	/* From reservation_begin(): */
	char *listener, *token, *metadata;
	bool ignores_bind;
	bool needs_no_ports; /* no setting calls for the traps of published ports */
	bool has_rules;	     /* the container's or the daemon's */
};

void reservation_clear(struct reservation *reservation);

/*
 * Finds or starts the daemon, which checks the settings. With only_ask, it reserves nothing
 * that lasts. may_start is as for launch_daemon(). The error's code is the daemon's HTTP status,
 * if it has answered.
 */
bool reservation_begin(struct reservation *reservation, bool only_ask, bool may_start,
		       GError **error);
/* Puts the traps into the container's profile, or fails and changes nothing. */
bool reservation_add_traps(struct reservation *reservation, GError **error);
/* Adds words for the listenerMetadata. */
void reservation_add_settings(struct reservation *reservation, const char *words);
/* Reserves the ports, and names the reservation in the container's profile. */
bool reservation_finish(struct reservation *reservation, GError **error);

/* Publishes ports for all containers in a process's network namespace, until holder ends. */
bool reservation_publish_network(const char *id, pid_t pid, pid_t holder, const char *settings,
				 GStrv slow_ports, GError **error);
/* The settings that publish these ports of Podman's. */
char *reservation_format_ports(GStrv ports);

/* A mapping as the daemon takes it. ip may be empty. */
char *reservation_format_port(const char *ip, gint64 host, gint64 container, gint64 count);
