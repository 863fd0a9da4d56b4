/*
 * ss and netstat list only the sockets of their own namespace. So a switched connection that lasts
 * gets a stand-in there: a socket in TCP_REPAIR mode, which connects and closes without a packet.
 */
#include "traffic/stand-ins.h"

#include <fcntl.h>
#include <netinet/tcp.h>

#include "sys/fd.h"
#include "sys/sock.h"

static int make(const struct stand_in *wanted, int lowest_fd)
{
	auto_fd fd = sock_make(wanted->family, IPPROTO_TCP);

	if (wanted->family == AF_INET6)
		sock_set_int(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	sock_set_int(fd, IPPROTO_IP, IP_FREEBIND, 1);
	if (sock_set_int(fd, IPPROTO_TCP, TCP_REPAIR, 1) < 0 ||
	    sock_bind(fd, wanted->family, &wanted->names.local) < 0 ||
	    sock_connect(fd, wanted->family, &wanted->names.peer) < 0)
		return -1;
	return fcntl(fd, F_DUPFD_CLOEXEC, lowest_fd);
}

static int make_all(void *data)
{
	struct stand_ins *batch = data;

	for (size_t i = 0; i < batch->count; i++)
		batch->each[i].fd = make(&batch->each[i], batch->lowest_fd);
	return 0;
}

void stand_ins_make(const struct network *network, struct stand_ins *batch)
{
	for (size_t i = 0; i < batch->count; i++)
		batch->each[i].fd = -1;
	network_run(network, make_all, batch, sizeof(*batch));
}
