#pragma once

#include <netinet/in.h>

#include "spec.h"

/* An annotation that each of nerdctl's containers has. */
#define NERDCTL_FOLDER "nerdctl/state-dir"

/* A TCP port of -p, as the engine has asked RootlessKit for it. */
struct mapping {
	/* Where RootlessKit sends it or, if the engine named no such place, where it listens. */
	char ip[INET6_ADDRSTRLEN];
	int host, container;
	pid_t proxy; /* Docker's process for it, or 0 */
};

/* One of RootlessKit's ports that leads to the container. */
struct forward {
	JsonObject *spec;
	int id;	       /* by which the engine knows it */
	int container; /* the port there */
	char *port;    /* as the daemon takes it; the same for a port's IPv4 and IPv6 halves */
	bool is_open;  /* as far as the engine knows */
	int later_id;  /* RootlessKit's, if we have had to give it back; or 0 */
};

/* The ports of one container, which move from RootlessKit to the daemon. */
struct takeover {
	char *id;
	pid_t pid;
	pid_t holder;	  /* whose end frees the ports */
	bool is_implicit; /* RootlessKit has no ports, and pasta forwards whatever listens */
	GArray *forwards; /* of struct forward */
	GPtrArray *slow;  /* the ports that stay with the engine */
};

/* The struct mapping of each TCP port that nerdctl has published for the container. */
GArray *nerdctl_list_mappings(const struct spec *spec);
/* Finds out what RootlessKit has for these struct mapping, and changes nothing. */
struct takeover *takeover_new(const char *id, pid_t pid, const GArray *mappings,
			      const char *rootlesskit);
/* Moves the ports. If the daemon cannot have them, they go back. */
bool takeover_carry_out(struct takeover *takeover, const char *rootlesskit, GError **error);
/* Leaves every port with the engine, in place of that. */
void takeover_give_up(struct takeover *takeover);
/* Tells the daemon which ports are open now, and which are slow. */
bool takeover_publish(const struct takeover *takeover, GError **error);
void takeover_free(struct takeover *takeover);

typedef struct takeover takeover_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(takeover_t, takeover_free)
