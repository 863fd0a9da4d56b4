/* Questions to the kernel. It answers within the send, so none of this waits. */
#include "sys/netlink.h"

#include <glib.h>
#include <string.h>

#include "sys/fd.h"

enum {
	MAX_ANSWER_SIZE = 32 << 20, /* over 100,000 firewall rules */
	MAX_EVENT_READS = 256,
};

union buffer {
	struct nlmsghdr first;
	char room[32768];
};

int netlink_open(int protocol, uint32_t groups)
{
	auto_fd fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
	struct sockaddr_nl own = { .nl_family = AF_NETLINK, .nl_groups = groups };
	struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };

	/* Once connected, the socket refuses messages from anyone else in the namespace. */
	if (fd < 0 || bind(fd, (struct sockaddr *)&own, sizeof(own)) < 0 ||
	    connect(fd, (struct sockaddr *)&kernel, sizeof(kernel)) < 0)
		return -errno;
	return fd_steal(&fd);
}

void *netlink_begin(union netlink_request *request, uint16_t type, uint16_t flags, size_t size)
{
	memset(request, 0, sizeof(*request));
	mnl_nlmsg_put_header(request);
	request->header.nlmsg_type = type;
	request->header.nlmsg_flags = NLM_F_REQUEST | flags;
	request->header.nlmsg_seq = (uint32_t)g_get_monotonic_time();
	return mnl_nlmsg_put_extra_header(&request->header, size);
}

void netlink_put_ip(union netlink_request *request, uint16_t type, const struct in6_addr *ip)
{
	size_t size = ip_size(ip_family(ip));

	mnl_attr_put(&request->header, type, size, &ip->s6_addr[sizeof(*ip) - size]);
}

int netlink_ask(int fd, union netlink_request *request, netlink_fn visit, void *data)
{
	union buffer answer;

	if (send(fd, request, request->header.nlmsg_len, 0) < 0)
		return -errno;
	for (size_t total = 0; total < MAX_ANSWER_SIZE;) {
		struct sockaddr_nl sender = { 0 };
		socklen_t sender_size = sizeof(sender);
		int size = (int)recvfrom(fd, &answer, sizeof(answer), 0, (struct sockaddr *)&sender,
					 &sender_size);

		if (size < 0)
			return -errno;
		total += NLMSG_HDRLEN + (size_t)size;
		for (const struct nlmsghdr *message = &answer.first; mnl_nlmsg_ok(message, size);
		     message = mnl_nlmsg_next(message, &size)) {
			/* The rest of an answer that we gave up on. */
			if (sender.nl_pid || message->nlmsg_seq != request->header.nlmsg_seq)
				continue;
			if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE)
				return *(const int *)mnl_nlmsg_get_payload(message);
			visit(message, data);
			if (!(request->header.nlmsg_flags & NLM_F_DUMP))
				return 0;
		}
	}
	return -E2BIG;
}

const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header_size, uint16_t type,
				  size_t size)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, header_size)
		if (mnl_attr_get_type(attribute) == type &&
		    mnl_attr_get_payload_len(attribute) >= size)
			return attribute;
	return NULL;
}

const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type, size_t size)
{
	const struct nlattr *item;

	if (!nest)
		return NULL;
	mnl_attr_for_each_nested(item, nest)
		if (mnl_attr_get_type(item) == type && mnl_attr_get_payload_len(item) >= size)
			return item;
	return NULL;
}

const char *netlink_text(const struct nlattr *attribute)
{
	return attribute && mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) == 0 ?
		       mnl_attr_get_str(attribute) :
		       "";
}

uint32_t netlink_number(const struct nlattr *nest, uint16_t type, uint32_t fallback)
{
	const struct nlattr *found = netlink_find_nested(nest, type, sizeof(uint32_t));

	return found ? ntohl(mnl_attr_get_u32(found)) : fallback;
}

int netlink_read_events(int fd, netlink_fn visit, void *data)
{
	union buffer events;
	int result = 0;

	for (int i = 0; i < MAX_EVENT_READS; i++) {
		int size = (int)recv(fd, &events, sizeof(events), 0);

		if (size < 0 && errno != ENOBUFS)
			return result;
		result = size < 0 || result < 0 ? -ENOBUFS : 1;
		for (const struct nlmsghdr *message = &events.first;
		     visit && mnl_nlmsg_ok(message, size); message = mnl_nlmsg_next(message, &size))
			visit(message, data);
	}
	return -ENOBUFS;
}
