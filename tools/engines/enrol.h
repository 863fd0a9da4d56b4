#pragma once

#include "spec.h"

/* One container's registration with the daemon. */
struct enrolment {
	struct spec *spec;
	const char *id;
	const char *name;	/* may be NULL */
	GStrv slow_ports;	/* those that the engine keeps; may be NULL */
	char *listener, *token; /* from enrol_begin() */
	char *metadata;
	bool ignores_bind;
	unsigned int traps; /* enum b4ns_traps */
};

typedef struct enrolment enrolment_t;
void enrol_clear(struct enrolment *enrolment);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(enrolment_t, enrol_clear)

/* Finds or starts the daemon, which checks the annotations. The engine may still have ports. */
bool enrol_begin(struct enrolment *enrolment, bool on_host, GError **error);
/* Adds ports that the engine has let go of. */
void enrol_add_ports(struct enrolment *enrolment, GStrv ports);
/* Reserves the ports, and puts the traps into the container's profile. */
bool enrol_finish(struct enrolment *enrolment, GError **error);

/* Publishes ports for all containers in a process's network namespace, until that process ends. */
bool enrol_network(const char *id, pid_t pid, GStrv ports, GStrv slow_ports, GError **error);

/* A mapping as the daemon takes it. ip may be empty. */
char *enrol_format_port(const char *ip, gint64 host, gint64 container, gint64 count);
