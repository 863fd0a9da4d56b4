/* Looks a connection up through sock_diag, in the namespace of the netlink socket. */
#include "sys/diag.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

#include "sys/fd.h"
#include "sys/lock.h"
#include "sys/netlink.h"

struct diag {
	pthread_mutex_t lock;
	int netlink;
};

struct diag *diag_new(int netlink)
{
	struct diag *diag = g_atomic_rc_box_new(struct diag);

	*diag = (struct diag){ MUTEX_INIT, netlink };
	return diag;
}

struct diag *diag_ref(struct diag *diag)
{
	return g_atomic_rc_box_acquire(diag);
}

static void diag_clear(void *data)
{
	fd_clear(&((struct diag *)data)->netlink);
}

void diag_unref(struct diag *diag)
{
	g_atomic_rc_box_release_full(diag, diag_clear);
}

/* Where there is no such connection, the kernel answers with the listener that would take it. */
static void read_socket(const struct nlmsghdr *message, void *data)
{
	const struct inet_diag_msg *found = mnl_nlmsg_get_payload(message);

	if (found->idiag_state != TCP_LISTEN)
		*(struct inet_diag_msg *)data = *found;
}

static void put_end(const struct address *address, uint32_t ip[4], uint16_t *port)
{
	if (ip_family(&address->ip) == AF_INET)
		ip[0] = address->ip.s6_addr32[3];
	else
		memcpy(ip, &address->ip, sizeof(address->ip));
	*port = htons(address->port);
}

static struct inet_diag_msg look_up(struct diag *diag, const struct address *local,
				    const struct address *peer)
{
	WITH_LOCK(&diag->lock);
	union netlink_request request;
	struct inet_diag_req_v2 *header =
		netlink_begin(&request, SOCK_DIAG_BY_FAMILY, 0, sizeof(*header));
	struct inet_diag_msg found = { 0 };

	header->sdiag_family = (uint8_t)ip_family(&local->ip);
	header->sdiag_protocol = IPPROTO_TCP;

	header->id.idiag_cookie[0] = header->id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
	put_end(local, header->id.idiag_src, &header->id.idiag_sport);
	put_end(peer, header->id.idiag_dst, &header->id.idiag_dport);
	netlink_ask(diag->netlink, &request, read_socket, &found);
	return found;
}

uint64_t diag_find(struct diag *diag, const struct address *local, const struct address *peer)
{
	struct inet_diag_msg found = look_up(diag, local, peer);

	return (uint64_t)found.id.idiag_cookie[1] << 32 | found.id.idiag_cookie[0];
}

/* A socket gets its inode when it is accepted. */
enum diag_stage diag_get_stage(struct diag *diag, const struct address *local,
			       const struct address *peer)
{
	struct inet_diag_msg found = look_up(diag, local, peer);

	if (found.idiag_state == TCP_SYN_RECV)
		return DIAG_REQUESTED;
	return found.idiag_state == TCP_ESTABLISHED && !found.idiag_inode ? DIAG_QUEUED :
									    DIAG_ACCEPTED;
}
