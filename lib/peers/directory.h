#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "policy/address.h"

/* Which host address serves a container's address and port: here, or on another node. */
struct directory;

/* host is NULL if the entry is withdrawn. Its ip is ::, 0.0.0.0 or the one that was published. */
typedef void (*directory_fn)(const struct address *inside, const struct address *host, void *data);

/* A switched listener, as others dial it and as the host has it. */
struct entry {
	const struct b4ns_container *container;
	struct address inside, host;
};

struct directory *directory_new(void);
void directory_free(struct directory *directory);

/* Replaces the container's struct entry for one port. entries may be NULL. */
void directory_set_local(struct directory *directory, const struct b4ns_container *container,
			 uint16_t port, const GArray *entries);
/* Those of all containers, or NULL. */
const GArray *directory_get_local(const struct directory *directory, uint16_t port);
void directory_forget_container(struct directory *directory, struct b4ns_container *container);
/* Who has called a sibling from this host port, so that the server can be told. */
void directory_note_caller(struct directory *directory, uint16_t port,
			   struct b4ns_container *container);
const struct b4ns_container *directory_get_caller(const struct directory *directory, uint16_t port);

/* Tells visit of each entry of this node's now, and of each change until it is called with NULL. */
void directory_watch(struct directory *directory, directory_fn visit, void *data);
bool directory_is_watched(const struct directory *directory);

/*
 * What other nodes have. With NULL, these remove. They return NULL, or why the entry is refused,
 * and then an earlier one for that address is gone too. backends is "IP:PORT,IP:PORT".
 */
const char *directory_put_remote(struct directory *directory, const struct address *inside,
				 const struct address *host);
const char *directory_put_service(struct directory *directory, const struct address *service,
				  const char *backends);
/* Forgets the containers of other nodes. Services stay, since they have no other path. */
void directory_forget_remote(struct directory *directory);
const struct address *directory_get_remote(const struct directory *directory,
					   const struct address *inside);
struct rewrite *directory_get_service(const struct directory *directory,
				      const struct address *service);
