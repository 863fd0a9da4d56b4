/* The one argument of a call that is worth showing. What has no name here is shown as a number. */
#include "detail.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/un.h>

// clang-format off
#define NAMED(constant) { constant, #constant }
// clang-format on

struct name {
	unsigned int value;
	const char *text;
};

static char *spell(const struct name *names, uint64_t value, const char *otherwise)
{
	for (; names->text; names++)
		if (names->value == (unsigned int)value)
			return g_strdup(names->text);
	return g_strdup_printf(otherwise, (unsigned int)value);
}

static char *format_path(const struct sockaddr_un *address)
{
	bool abstract = !*address->sun_path;
	g_autofree char *path =
		g_strndup(address->sun_path + abstract, sizeof(address->sun_path) - abstract);
	g_autofree char *escaped = g_strescape(path, NULL);

	return *path ? g_strconcat(abstract ? "@" : "", escaped, NULL) : NULL;
}

static char *read_address(const struct task *task, uint64_t pointer, socklen_t length)
{
	struct sockaddr_storage address = { 0 };
	char host[NI_MAXHOST], port[NI_MAXSERV];

	if (length > sizeof(address) || !task_read(task, pointer, &address, length))
		return NULL;
	if (address.ss_family == AF_UNIX)
		return format_path((struct sockaddr_un *)&address);
	if (getnameinfo((struct sockaddr *)&address, length, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV) != 0)
		return NULL;
	return g_strdup_printf(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

char *detail_address(const struct task *task)
{
	return read_address(task, task->call.args[1], (socklen_t)task->call.args[2]);
}

char *detail_client(const struct task *task)
{
	socklen_t length;

	if (!task_read(task, task->call.args[2], &length, sizeof(length)))
		return NULL;
	return read_address(task, task->call.args[1], length);
}

char *detail_option(const struct task *task)
{
	static const struct name socket[] = {
		NAMED(SO_BINDTODEVICE), NAMED(SO_BROADCAST),
		NAMED(SO_ERROR),	NAMED(SO_KEEPALIVE),
		NAMED(SO_LINGER),	NAMED(SO_MARK),
		NAMED(SO_PEERCRED),	NAMED(SO_PRIORITY),
		NAMED(SO_RCVBUF),	NAMED(SO_RCVTIMEO),
		NAMED(SO_REUSEADDR),	NAMED(SO_REUSEPORT),
		NAMED(SO_SNDBUF),	NAMED(SO_SNDTIMEO),
		NAMED(SO_TYPE),		{ 0 },
	};
	static const struct name tcp[] = {
		NAMED(TCP_CONGESTION),
		NAMED(TCP_CORK),
		NAMED(TCP_DEFER_ACCEPT),
		NAMED(TCP_FASTOPEN),
		NAMED(TCP_INFO),
		NAMED(TCP_KEEPCNT),
		NAMED(TCP_KEEPIDLE),
		NAMED(TCP_KEEPINTVL),
		NAMED(TCP_MAXSEG),
		NAMED(TCP_NODELAY),
		NAMED(TCP_QUICKACK),
		NAMED(TCP_USER_TIMEOUT),
		{ 0 },
	};
	static const struct name ip[] = {
		NAMED(IP_BIND_ADDRESS_NO_PORT),
		NAMED(IP_PKTINFO),
		NAMED(IP_RECVERR),
		NAMED(IP_TOS),
		NAMED(IP_TTL),
		{ 0 },
	};
	static const struct name ipv6[] = { NAMED(IPV6_TCLASS), NAMED(IPV6_V6ONLY), { 0 } };
	uint64_t option = task->call.args[2];
	int level = (int)task->call.args[1];

	switch (level) {
	case SOL_SOCKET:
		return spell(socket, option, "SO_%u");
	case IPPROTO_TCP:
		return spell(tcp, option, "TCP_%u");
	case IPPROTO_IP:
		return spell(ip, option, "IP_%u");
	case IPPROTO_IPV6:
		return spell(ipv6, option, "IPV6_%u");
	default:
		return g_strdup_printf("%d/%d", level, (int)option);
	}
}

char *detail_fcntl(const struct task *task)
{
	static const struct name commands[] = {
		NAMED(F_DUPFD), NAMED(F_DUPFD_CLOEXEC), NAMED(F_GETFD),	 NAMED(F_GETFL),
		NAMED(F_SETFD), NAMED(F_SETFL),		NAMED(F_SETOWN), { 0 },
	};

	return spell(commands, task->call.args[1], "%u");
}

char *detail_ioctl(const struct task *task)
{
	static const struct name requests[] = {
		NAMED(FIOASYNC), NAMED(FIOCLEX),  NAMED(FIONBIO),
		NAMED(FIONCLEX), NAMED(FIONREAD), { 0 },
	};

	return spell(requests, task->call.args[1], "%#x");
}

char *detail_epoll(const struct task *task)
{
	static const struct name operations[] = {
		NAMED(EPOLL_CTL_ADD),
		NAMED(EPOLL_CTL_DEL),
		NAMED(EPOLL_CTL_MOD),
		{ 0 },
	};

	return spell(operations, task->call.args[1], "%u");
}

char *detail_shutdown(const struct task *task)
{
	static const struct name ways[] = {
		NAMED(SHUT_RD), NAMED(SHUT_WR), NAMED(SHUT_RDWR), { 0 }
	};

	return spell(ways, task->call.args[1], "%u");
}
