/* epoll_ctl with a high number: notes where a socket is registered, if it may yet be switched. */
#include "calls/epoll_ctl.h"

#include <sys/epoll.h>

#include "model/config.h"
#include "sockets/records.h"
#include "switch/switching.h"
#include "sys/fd.h"

static bool is_unconnected_socket(int fd)
{
	sa_family_t family;
	socklen_t length = sizeof(family);

	return getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &family, &length) < 0 && errno == ENOTCONN;
}

struct reply handle_epoll_ctl(struct call *call)
{
	uint64_t *unchanged = switching_unchanged(call->container->switching, (int)call->args[2]);
	auto_fd fd = -1;
	struct epoll_event event;
	struct record *record;

	*unchanged = 0;
	call->container->switching->traps_mod |= (int)call->args[1] == EPOLL_CTL_MOD;
	if ((int)call->args[1] != EPOLL_CTL_ADD)
		return reply_continue();
	/* Nearly always this is an accepted socket, so that is found out first. */
	fd = task_take_fd(call->task, (int)call->args[2]);
	if (fd == -EMFILE)
		call->container->state->search_epoll = true;
	if (fd < 0 || !is_unconnected_socket(fd) ||
	    sock_adopt(&call->sock, call->container, fd_steal(&fd)) < 0 ||
	    call->sock.side != SIDE_CONTAINER ||
	    (sock_is_udp(&call->sock) && !config_udp(call->container->config)) ||
	    task_read(call->task, call->args[3], &event, sizeof(event)) < 0)
		return reply_continue();

	record = records_find(call->container->records, call->sock.cookie);
	if (record && (record->flags & RECORD_REGISTERED)) {
		/* Unless it is a restart, this is a second registration. */
		if (record->registration.instance != call_fd(call) ||
		    record->registration.fd != (int)call->args[2])
			record->flags |= RECORD_SEARCH;
		return reply_continue();
	}
	record = call_note(call, RECORD_REGISTERED);
	if (record)
		record->registration = (struct registration){ call_fd(call), (int)call->args[2],
							      event.events, event.data.u64 };
	*unchanged = call->sock.cookie;
	return reply_continue();
}
