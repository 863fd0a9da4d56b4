#pragma once

#include <glib.h>
#include <netinet/in.h>

#include "run.h"

/* A port for the stack itself to forward. */
struct forward {
	char address[INET6_ADDRSTRLEN]; /* empty for any */
	uint16_t host_port, container_port;
	bool udp;
};

/* The stack that --network names. Exits if that is unknown or not installed. */
enum stack stack_choose(const char *name);
/* Connects a process's network namespace, and returns the stack's pid. Exits on failure. */
pid_t stack_start(enum stack stack, pid_t target, const GArray *forwards);
