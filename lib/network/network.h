#pragma once

#include "model/container.h"
#include "network/sweep.h"
#include "policy/decide.h"
#include "sys/helper.h"
#include "sys/label.h"
#include "sys/proc.h"

struct network;

/*
 * changed is called when its links, routes or rules may have, and cut when network_carries() may
 * have become false for a connection.
 */
struct network *network_new(struct b4ns_container *container, container_fn changed,
			    container_fn cut);
void network_free(struct network *network);

/* Fixes which namespace is the container's: the one that this process is in now. */
int network_identify(struct network *network, pid_t pid);
void network_resume(struct network *network);
/* Opens the namespace through this thread if that is still to do, and catches up on changes. */
void network_prepare(struct network *network, pid_t tid);
void network_open_through_any(struct network *network);
/* The same through its first process. Returns whether the namespace is open. */
bool network_open_unasked(struct network *network);
/* Reads the routes and rules again. */
void network_catch_up(struct network *network);

bool network_has_process(const struct network *network, pid_t pid);
/* Stops when visit returns false. */
int network_foreach_process(const struct network *network, process_fn visit, void *data);
/* As sweep_start(). */
void network_sweep(struct network *network, sweep_fn visit);
/* The SO_NETNS_COOKIE of its sockets; 0 while the namespace is not open. */
uint64_t network_get_cookie(const struct network *network);
/* The user namespace that owns it, or a negative errno. */
int network_open_owner(const struct network *network);
/* Whether the container runs in the host's namespace, so that there is nothing to do. */
bool network_is_host(const struct network *network);

struct route network_route(struct network *network, const struct in6_addr *ip);
struct hop network_hop(struct network *network, const struct in6_addr *ip);
/* For a new flow that leaves by the uplink: what the engine's side has against switching it. */
enum b4ns_reason network_ask_engine(struct network *network, const struct tuple *flow);
/* Whether the ordinary way to another node's container may be encrypted, and the host's not. */
bool network_would_skip_tunnel(struct network *network, const struct address *target,
			       const struct in6_addr *host_ip);
/* These are as the engine's functions of the same names. */
bool network_admits(struct network *network, const struct tuple *flow, uint16_t port);
void network_translate(struct network *network, struct tuple *flow);
bool network_find_node(struct network *network, const struct in6_addr *ip, struct in6_addr *node);

/* A new array of the struct mapped that lead to the host. */
GArray *network_list_mapped(struct network *network);

enum admission { ADMIT, ADMIT_REJECT, ADMIT_DROP, ADMIT_UNKNOWN };

/*
 * What the container's own rules and routes do with a new connection that arrives on its uplink.
 * flow->peer is the client as the server sees it, and flow->local the container's address and port.
 * The first three answers are certain.
 */
enum admission network_judge_client(struct network *network, const struct tuple *flow);
/*
 * The TCP_MAXSEG that keeps to an MTU or MSS which has been lowered in the container, or 0. For an
 * "any" address it is the lowest for any peer of that family.
 */
int network_get_mss(struct network *network, const struct in6_addr *peer);
/* Gives a TCP socket that is about to connect that TCP_MAXSEG, unless it has a lower one. */
void network_clamp_mss(struct network *network, int fd, const struct in6_addr *peer);
/*
 * Whether an established flow, in or out, would still get through if it had not been switched.
 * passes_engine is false for one that the engine's forwarder would have brought.
 */
bool network_carries(struct network *network, const struct tuple *flow, bool passes_engine);
/* These are NULL while the namespace is not open. */
struct diag *network_get_diag(const struct network *network);
struct routes *network_get_routes(const struct network *network);
/* Whether binding the port takes a capability there. True as well if we cannot tell. */
bool network_port_is_privileged(const struct network *network, uint16_t port);
/* Whether the container has rules or limits that switched traffic would skip. */
bool network_is_filtered(struct network *network);
/* The same, as the reason to give; B4NS_REASON_NONE if it has no such rules. */
enum b4ns_reason network_why_filtered(struct network *network);
/* Whether a qdisc or an XDP program sees its traffic. */
bool network_is_limited(const struct network *network);
/* Whether its uplink exists and is up. */
bool network_is_connected(const struct network *network);
/* For when a program is about to load legacy iptables rules. */
void network_expect_rules(struct network *network);
/* The container's address on its uplink, or loopback if it has none. */
struct in6_addr network_own_address(const struct network *network, int family);
/* As namespace_run(). */
int network_run(const struct network *network, helper_fn work, void *data, size_t size);
/* A new non-blocking socket of the container's, or a negative errno. */
int network_make_socket(struct network *network, int family, int protocol);
int network_make_labelled(struct network *network, const struct label *label, int family,
			  int protocol);
/* The same for calling the container's own address, but from across its veth if tc limits that. */
int network_make_caller(struct network *network, int family, int protocol);
/*
 * The rate limit on its tap in bytes a second, or 0. Only the stack can send through a tap, so a
 * relay must keep to this by itself.
 */
uint32_t network_get_tap_rate(const struct network *network);
