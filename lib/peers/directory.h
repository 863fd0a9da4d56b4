#pragma once

#include "bypass4netns.h"
#include "policy/address.h"

/* Which host address serves a container's address and port: here, or on another node. */
struct directory;

/* host is NULL if the entry is withdrawn. Its ip is ::, 0.0.0.0 or the one that was published. */
typedef void (*directory_fn)(const struct address *inside, const struct address *host, void *data);

struct directory *directory_new(struct b4ns_context *context);
void directory_free(struct directory *directory);

/* Tells visit of each entry of this node's now, and of each change until it is called with NULL. */
void directory_watch(struct directory *directory, directory_fn visit, void *data);

/*
 * What other nodes have. With NULL, these remove. They return NULL, or why the entry is refused,
 * and then an earlier one for that address is gone too. backends is "IP:PORT,IP:PORT".
 */
const char *directory_put_remote(struct directory *directory, const struct address *inside,
				 const struct address *host);
const char *directory_put_service(struct directory *directory, const struct address *service,
				  const char *backends);
/* Forgets all that those two have put. */
void directory_forget_remote(struct directory *directory);
