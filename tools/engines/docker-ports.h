#pragma once

#include "takeover.h"

/* The ports that we have taken from one Docker, and what its later requests do to them. */
struct docker_ports {
	char *rootlesskit;     /* its own socket */
	GPtrArray *containers; /* private */
};

void docker_ports_init(struct docker_ports *ports, const char *rootlesskit);
void docker_ports_clear(struct docker_ports *ports);

/* Takes the ports of a container that is about to start. */
bool docker_ports_take(struct docker_ports *ports, const char *id, pid_t pid, GError **error);
/* Docker removes the port with this id. Returns whether that is one of ours. */
bool docker_ports_remove(struct docker_ports *ports, int id);
/* Docker adds a port. Returns its id if it is one of ours, or else 0. A failure sets error. */
int docker_ports_add(struct docker_ports *ports, JsonObject *spec, GError **error);

/* Appends a struct pollfd for each container, which becomes ready when that ends. */
void docker_ports_list_fds(const struct docker_ports *ports, GArray *fds);
/* Forgets the containers that have ended. Returns the milliseconds until it is due again, or -1. */
int docker_ports_tidy(struct docker_ports *ports);
