#pragma once

#include "network/stack-options.h"
#include "network/tunnel.h"

enum { MAX_ENGINES = 4 }; /* one behind the other, as for a Kubernetes node in a container */

/*
 * The engine's side of an uplink. Behind a tap that is a user-space stack. Behind a veth it is the
 * host's namespace, or one of the engine's own, which has an uplink in turn.
 */
struct engine;

struct engine_client {
	struct loop *loop;
	struct routes *host;
	struct legacy_looks *looks;
	timer_fn links_changed, rules_changed;
	void *data;
};

/*
 * For a link of this namespace and its routes. NULL if we find nothing behind it but what the
 * container could have made itself. client must outlast the engine. former is as for stack_find().
 */
struct engine *engine_find(const struct engine_client *client, int namespace, struct routes *routes,
			   const struct link *link, pid_t former);
void engine_free(struct engine *engine);

/* Whether this link still leads to it. */
bool engine_is_behind(const struct engine *engine, const struct link *link);
/* Whether this is an address of its namespace, and not of some neighbour's. */
bool engine_has_address(const struct engine *engine, const struct in6_addr *ip);
/* The pid of its user-space stack, or 0. */
pid_t engine_get_stack(const struct engine *engine);
/* Whether its end of the veth has a qdisc or an XDP program. */
bool engine_limits_link(const struct engine *engine);
/* A new non-blocking socket at its end of the veth, or a negative errno. */
int engine_make_socket(struct engine *engine, int family, int protocol);
/* Adds what it knows of the link's neighbours to a hop of the namespace in front of it. */
void engine_complete_hop(const struct engine *engine, struct hop *hop);
/* B4NS_REASON_NONE if the flow would come out of it as if from a plain host socket. */
enum b4ns_reason engine_decide(struct engine *engine, const struct tuple *flow);
/* Whether its rules drop an established flow; or for an "any" peer, whether they may drop one. */
bool engine_blocks(struct engine *engine, const struct tuple *flow);
/* Whether they are certain to let a flow in from outside, which has dialled this port of theirs. */
bool engine_admits(struct engine *engine, const struct tuple *flow, uint16_t port);
/* As conntrack_translate(), for its own namespace. */
void engine_translate(struct engine *engine, struct tuple *flow);
/* The address to which its overlay sends the packets for this one, if it is behind an overlay. */
bool engine_find_node(struct engine *engine, const struct in6_addr *ip, struct in6_addr *node);
/* Appends the struct mapped of the stack at its far end. uplink is the one that leads to it. */
void engine_list_mapped(struct engine *engine, const struct uplink *uplink, GArray *mapped);
/* Fills in a layer for each of its own namespaces, at most MAX_ENGINES. Returns their number. */
size_t engine_list_layers(struct engine *engine, struct tunnel_layer *layers);
