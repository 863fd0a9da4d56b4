/* Receiving and sending datagrams in batches. */
#include "datagrams/batch.h"

#include <errno.h>
#include <netinet/udp.h>
#include <string.h>

#include "sys/sock.h"

enum { LARGEST = 65536 };

static struct in6_addr read_arrival(struct msghdr *message)
{
	for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item;
	     item = CMSG_NXTHDR(message, item)) {
		if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_PKTINFO)
			return ip_from_bytes(AF_INET, CMSG_DATA(item) + offsetof(struct in_pktinfo,
										 ipi_spec_dst));
		if (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_PKTINFO)
			return ip_from_bytes(AF_INET6, CMSG_DATA(item));
	}
	return in6addr_any;
}

size_t datagrams_receive(struct datagrams *shared, int fd, struct datagram batch[DATAGRAM_BATCH])
{
	union datagram_control controls[DATAGRAM_BATCH];
	struct sockaddr_in6 names[DATAGRAM_BATCH];
	struct mmsghdr messages[DATAGRAM_BATCH];
	int count;

	/* Only the pages that datagrams reach take memory. */
	if (!shared->buffer)
		shared->buffer = g_malloc((gsize)DATAGRAM_BATCH * LARGEST);
	for (size_t i = 0; i < DATAGRAM_BATCH; i++) {
		batch[i].data = (struct iovec){ shared->buffer + i * LARGEST, LARGEST };
		messages[i].msg_hdr = (struct msghdr){ .msg_name = &names[i],
						       .msg_namelen = sizeof(names[i]),
						       .msg_iov = &batch[i].data,
						       .msg_iovlen = 1,
						       .msg_control = &controls[i],
						       .msg_controllen = sizeof(controls[i]) };
	}
	count = recvmmsg(fd, messages, DATAGRAM_BATCH, MSG_DONTWAIT, NULL);
	/* A queued error would keep the socket ready for ever. */
	if (count < 0 && errno == EAGAIN)
		recv(fd, NULL, 0, MSG_ERRQUEUE | MSG_DONTWAIT);
	for (int i = 0; i < count; i++) {
		batch[i].data.iov_len = messages[i].msg_len;
		batch[i].local = read_arrival(&messages[i].msg_hdr);
		address_from_sockaddr((struct sockaddr *)&names[i], sizeof(names[i]),
				      &batch[i].peer);
	}
	return (size_t)MAX(count, 0);
}

void datagram_set_source(struct msghdr *message, union datagram_control *control, int family,
			 const struct in6_addr *source)
{
	struct in_pktinfo narrow = { .ipi_spec_dst.s_addr = source->s6_addr32[3] };
	struct in6_pktinfo wide = { .ipi6_addr = *source };
	size_t size = family == AF_INET ? sizeof(narrow) : sizeof(wide);

	*control = (union datagram_control){ .room = "" };
	control->header =
		(struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
				  .cmsg_level = family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6,
				  .cmsg_type = family == AF_INET ? IP_PKTINFO : IPV6_PKTINFO };
	memcpy(CMSG_DATA(&control->header), family == AF_INET ? (void *)&narrow : &wide, size);
	message->msg_control = control;
	message->msg_controllen = CMSG_SPACE(size);
}

void datagrams_send(int fd, int family, struct datagram *batch, size_t count,
		    const struct address *to, const struct in6_addr *from)
{
	struct mmsghdr messages[DATAGRAM_BATCH];
	union datagram_control control;
	struct msghdr model = { .msg_iovlen = 1 };
	struct raw_address name;

	if (to) {
		name = address_to_raw(to, family);
		model.msg_name = &name;
		model.msg_namelen = name.length;
		datagram_set_source(&model, &control, family, from);
	}
	for (size_t i = 0; i < count; i++) {
		messages[i].msg_hdr = model;
		messages[i].msg_hdr.msg_iov = &batch[i].data;
	}
	/* The first try may only collect the error that an earlier datagram met. */
	if (count && sendmmsg(fd, messages, (unsigned int)count, MSG_DONTWAIT) < 0 &&
	    errno == ECONNREFUSED)
		sendmmsg(fd, messages, (unsigned int)count, MSG_DONTWAIT);
}

void datagrams_make_plain(int fd)
{
	sock_set_int(fd, IPPROTO_UDP, UDP_GRO, 0);
	sock_set_int(fd, IPPROTO_UDP, UDP_CORK, 0);
	sock_set_int(fd, IPPROTO_IP, IP_RECVERR, 0);
	sock_set_int(fd, IPPROTO_IPV6, IPV6_RECVERR, 0);
	sock_set_int(fd, SOL_SOCKET, SO_TIMESTAMPING, 0);
}
