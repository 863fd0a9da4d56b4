#pragma once

#include "model/container.h"
#include "policy/rules.h"

/* As they are now. The name servers are those in the container's state. */
struct surroundings surroundings_find(struct b4ns_container *container);
void surroundings_clear(struct surroundings *around);

typedef struct surroundings surroundings_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(surroundings_t, surroundings_clear)

/* Puts the name servers of this process's resolv.conf into the container's state. */
void surroundings_read_resolvers(struct b4ns_container *container, pid_t pid);
/* Appends the struct in6_addr that the text of a resolv.conf names. */
void resolvers_parse(const char *text, GArray *resolvers);
