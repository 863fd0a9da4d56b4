#pragma once

#include "spec.h"

/* One container's registration with the daemon. */
struct reservation {
	struct spec *spec;
	const char *id;
	const char *name;	/* may be NULL */
	GStrv slow_ports;	/* those that the engine keeps; may be NULL */
	char *listener, *token; /* from reservation_begin() */
	char *metadata;
	bool ignores_bind;
	unsigned int traps; /* enum b4ns_traps */
};

typedef struct reservation reservation_t;
void reservation_clear(struct reservation *reservation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(reservation_t, reservation_clear)

/* Finds or starts the daemon, which checks the annotations. The engine may still have ports. */
bool reservation_begin(struct reservation *reservation, bool on_host, GError **error);
/* Adds ports that the engine has let go of. */
void reservation_add_ports(struct reservation *reservation, GStrv ports);
/* Reserves the ports, and puts the traps into the container's profile. */
bool reservation_finish(struct reservation *reservation, GError **error);

/* Publishes ports for all containers in a process's network namespace, until that process ends. */
bool reservation_publish_network(const char *id, pid_t pid, GStrv ports, GStrv slow_ports,
				 GError **error);

/* A mapping as the daemon takes it. ip may be empty. */
char *reservation_format_port(const char *ip, gint64 host, gint64 container, gint64 count);
