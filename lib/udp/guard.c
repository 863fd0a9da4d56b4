/*
 * A connected UDP socket can still send to any address, and that call is not trapped. On the host,
 * a datagram that a program means for its own localhost would reach the host's.
 *
 * So the socket's preferred link, IP_UNICAST_IF, is set to the one that its peer is routed by: no
 * route to loopback is on that link. Unlike a bound device, it has no part in receiving, nor in the
 * second lookup that follows a firewall's mark or translation. It does narrow the first lookup, so
 * we follow the host's routes and keep it at what that lookup would give anyway.
 */
#include "udp/guard.h"

#include "network/routes.h"
#include "sockets/records.h"
#include "sockets/search.h"
#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/sock.h"

struct guards {
	struct b4ns_container *container;
	int queries, events;
	struct watch *watch;
	struct timer *resume;
};

static void read_link(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *link =
		netlink_find(message, sizeof(struct rtmsg), RTA_OIF, sizeof(uint32_t));

	*(uint32_t *)data = link ? mnl_attr_get_u32(link) : 0;
}

/* Rules and multipath routes look at both ends. Returns 0 if there is no route. */
static uint32_t ask_link(const struct guards *guards, const struct address *local,
			 const struct address *peer, unsigned int flags)
{
	union netlink_request request;
	struct rtmsg *header = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*header));
	int family = ip_family(&peer->ip);
	uint32_t link = 0;

	header->rtm_family = (unsigned char)family;
	header->rtm_dst_len = header->rtm_src_len = family == AF_INET ? 32 : 128;
	header->rtm_flags = flags;
	netlink_put_ip(&request, RTA_DST, &peer->ip);
	netlink_put_ip(&request, RTA_SRC, &local->ip);
	mnl_attr_put_u8(&request.header, RTA_IP_PROTO, IPPROTO_UDP);
	mnl_attr_put_u16(&request.header, RTA_SPORT, htons(local->port));
	mnl_attr_put_u16(&request.header, RTA_DPORT, htons(peer->port));
	netlink_ask(guards->queries, &request, read_link, &link);
	return link;
}

static uint32_t find_link(const struct guards *guards, const struct address *local,
			  const struct address *peer)
{
	uint32_t link = ask_link(guards, local, peer, 0);

	/* The plain answer for any of the host's own addresses is lo. */
	if (link == LOOPBACK_IFINDEX)
		link = ask_link(guards, local, peer, RTM_F_FIB_MATCH);
	return link == LOOPBACK_IFINDEX ? 0 : link;
}

static int prefer_link(int fd, uint32_t link)
{
	int result = sock_set_int(fd, IPPROTO_IP, IP_UNICAST_IF, (int)htonl(link));

	sock_set_int(fd, IPPROTO_IPV6, IPV6_UNICAST_IF, (int)htonl(link));
	/* Setting this, even to what it is, makes the socket forget the route that it has. */
	sock_set_int(fd, SOL_SOCKET, SO_DONTROUTE, sock_get_int(fd, SOL_SOCKET, SO_DONTROUTE));
	return result;
}

static void update_socket(struct record *record, int fd, G_GNUC_UNUSED void *data)
{
	prefer_link(fd, record->link);
}

/* Finding the sockets is slow, so the records tell first whether any is affected. */
static void follow_routes(struct guards *guards, bool resumed)
{
	struct state *state = guards->container->state;
	bool changed = false;

	for (struct record *record = state->records; record < state->records + state->records_used;
	     record++) {
		uint32_t link = record->cookie && (record->flags & RECORD_GUARDED) ?
					find_link(guards, &record->source, &record->peer) :
					0;

		if (link) {
			changed |= resumed || link != record->link;
			record->link = link;
		}
	}
	if (changed)
		sockets_search(guards->container, RECORD_GUARDED, update_socket, NULL);
}

static void on_change(void *data, G_GNUC_UNUSED uint32_t events)
{
	struct guards *guards = data;

	netlink_drain(guards->events);
	follow_routes(guards, false);
}

static bool start_following(struct guards *guards)
{
	if (guards->queries < 0)
		guards->queries = netlink_open(NETLINK_ROUTE, 0);
	if (guards->events < 0)
		guards->events = netlink_open(NETLINK_ROUTE, ROUTE_EVENTS);
	if (!guards->watch && guards->queries >= 0)
		guards->watch = watch_new(guards->container->loop, WATCH_EVENTS, guards->events,
					  EPOLLIN, on_change, guards);
	return guards->watch != NULL;
}

static void resume(void *data)
{
	if (start_following(data))
		follow_routes(data, true);
}

struct guards *guards_new(struct b4ns_container *container)
{
	struct guards *guards = g_new(struct guards, 1);

	*guards = (struct guards){ container, -1, -1 };
	if (container->state->has_datagrams)
		timer_start(container->loop, &guards->resume, g_get_monotonic_time(), resume,
			    guards);
	return guards;
}

void guards_free(struct guards *guards)
{
	timer_cancel(&guards->resume);
	watch_free(guards->watch);
	fd_clear(&guards->queries);
	fd_clear(&guards->events);
	g_free(guards);
}

bool guard_set(struct guards *guards, int fd, uint64_t cookie, const struct address *peer)
{
	struct record *record = records_find(guards->container->records, cookie);
	struct address local;
	uint32_t link;

	if (!record || !start_following(guards) || !sock_get_local(fd, &local))
		return false;
	link = find_link(guards, &local, peer);
	if (!link || prefer_link(fd, link) < 0)
		return false;
	record->source = local;
	record->peer = *peer;
	record->link = link;
	record->flags |= RECORD_GUARDED;
	return true;
}

void guard_remove(struct record *record, int fd)
{
	record->flags &= ~(uint32_t)RECORD_GUARDED;
	prefer_link(fd, 0);
}
