#pragma once

#include <glib.h>

#include "bypass4netns.h"
#include "policy/address.h"
#include "sys/diag.h"
#include "sys/loop.h"

/* Which host address serves a container's address and port: here, or on another node. Any thread
 * may use it. */
struct directory;

/* The host's ip is ::, 0.0.0.0 or the one that was published. */
typedef void (*directory_fn)(const struct address *inside, const struct address *host, void *data);

/* A published listener, as others dial it and as the host has it. */
struct entry {
	const struct b4ns_container *container; /* only to compare: another thread owns it */
	struct address inside, host;
	struct diag *connections; /* of the container's namespace */
	bool is_direct;		  /* the program's own socket is on the host */
};

/* It wakes the loop when there is something for directory_tell_changes(). */
struct directory *directory_new(struct loop *loop);
void directory_free(struct directory *directory);

/* Replaces the container's struct entry for one port. entries may be NULL. */
void directory_set_local(struct directory *directory, const struct b4ns_container *container,
			 uint16_t port, const GArray *entries);
/* A new reference to those of all containers, or NULL. */
GArray *directory_get_local(struct directory *directory, uint16_t port);
void directory_forget_container(struct directory *directory, struct b4ns_container *container);

void directory_list_local(struct directory *directory, directory_fn visit, void *data);
/* Whether that list may have changed since the last call, or since directory_watch(). */
bool directory_take_change(struct directory *directory);
/* These three are for the loop's thread. changed is called there, and may be NULL. */
void directory_watch(struct directory *directory, timer_fn changed, void *data);
void directory_tell_changes(struct directory *directory);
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
/* Forgets the services that have not been put again since then. */
void directory_forget_old_services(struct directory *directory);
bool directory_get_remote(struct directory *directory, const struct address *inside,
			  struct address *host);
/* A new reference, or NULL. */
struct rewrite *directory_get_service(struct directory *directory, const struct address *service);
