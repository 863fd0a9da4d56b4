#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "policy/mapping.h"

/* A published port, reserved on the host. Counts references: several configs may have it. */
struct port {
	struct mapping mapping; /* first, as the key */
	struct reservation *reservation;
	/* The first container to listen on it, for as long as that publishes or holds it. */
	struct b4ns_container *_Atomic owner;
	_Atomic bool is_wanted; /* another container has been refused it */
	_Atomic unsigned int references;
};

/* All ports of a context. Any thread may use it. */
struct port_table *port_table_new(void);
void port_table_free(struct port_table *table);
/* A new array of the struct port that have an owner. */
GPtrArray *port_table_list_owned(struct port_table *table);
/* Whether it has a port that overlaps with the mapping's host side. */
bool port_table_overlaps(struct port_table *table, const struct mapping *mapping);
/* Whether that was given up a moment ago, so that a copy of one of our sockets may still have it.
 */
bool port_table_just_released(struct port_table *table, const struct mapping *mapping);

/* With beside, a socket of ours has the port, and is to be joined. */
int port_reserve(struct b4ns_context *context, const struct mapping *mapping, bool beside,
		 struct port **port);
/* For a mapping with the same host side, which shares the reservation. */
struct port *port_inherit(struct port *from, const struct mapping *mapping);
struct port *port_ref(struct port *port);
void port_unref(struct port *port);

/* Whether the container is the owner, or could become it. */
bool port_is_open_to(const struct port *port, const struct b4ns_container *container);
/* Makes it the owner, unless another is. */
bool port_take(struct port *port, struct b4ns_container *container);

/* The message for a failure to reserve. */
char *port_explain(const struct mapping *mapping, int error);
/* Binds a socket beside the reservation. */
int port_join(int fd, int family, const struct binding *host);
