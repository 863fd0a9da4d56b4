#pragma once

#include <glib.h>
#include <stdbool.h>

struct job {
	GStrv command; /* the path, then the argv */
	char *input;   /* for rootlessport; NULL with pasta */
};

/*
 * What is known about one of Podman's network namespaces. Its port forwarder is given the ports and
 * the hook the annotations, in either order, so they meet in a file, which is locked while open.
 */
struct network {
	int fd;
	char *path; /* of the namespace */

	char *waiting; /* the container that wants the ports, if it came before them */
	int waiting_pid;

	GStrv ports;	  /* those that we can serve */
	GStrv slow_ports; /* the other TCP ports */
	struct job given; /* what Podman gave the forwarder */
	struct job rest;  /* the same without ports */
	int needed;	  /* whether that is any work */
	int pid;	  /* of rootlessport */
	int exit_pipe;	  /* the inode of its descriptor 3, by which we know it */

	int withheld; /* the forwarder was started with the rest, on a guess */
	int taken;    /* ports are the daemon's */
	int occupied; /* a container without our traps has joined, and may listen on them */
};

typedef struct network network_t;

/* NULL if nothing is known and create is false, or if the file cannot be made. */
struct network *network_open(const char *path, bool create);
bool network_save(const struct network *network, GError **error);
/*
 * Notes whether the daemon serves these ports to containers that have joined this network. Such a
 * container may still listen on one when Podman makes the next network with the same ports.
 */
void network_set_shared(const struct network *network, bool shared);
bool network_was_shared(const struct network *network);
void network_close(struct network *network);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(network_t, network_close)
