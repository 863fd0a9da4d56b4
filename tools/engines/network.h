#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * What is known about one of Podman's network namespaces. Its port forwarder is given the ports and
 * the hook the annotations, in either order, so they meet in a file, which is locked while open.
 */
struct network {
	int fd;
	char *path; /* of the namespace */

	char *claimant; /* the container that wants the ports, if it came before them */
	int claimant_pid;

	GStrv ports;	  /* those that we can serve */
	GStrv slow_ports; /* the other TCP ports */
	GStrv command;	  /* the forwarder without ports: its path, then its argv */
	char *input;	  /* for rootlessport; NULL with pasta */
	int pid;	  /* of rootlessport */
	int needed;	  /* whether the forwarder has any work without ports */

	int taken;    /* the forwarder has let go of ports */
	int occupied; /* a container without our traps has joined, and may listen on them */
};

typedef struct network network_t;

/* NULL if nothing is known and create is false, or if the file cannot be made. */
struct network *network_open(const char *path, bool create);
bool network_save(const struct network *network, GError **error);
void network_close(struct network *network);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(network_t, network_close)
