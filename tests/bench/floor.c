/*
 * The least that a supervisor can cost: it lets every trapped call continue, unread. Under the
 * name probe-bare it is the least that a switch can cost: it reads a connect's address, and unless
 * that is loopback connects a host socket, seals it and puts it in place of the old one, unseen.
 *
 * Each filter has a thread that blocks in the receiving ioctl, so a trap is two system calls and
 * no poll. It takes the daemon's --listener and --ready-fd, and overlooks other flags.
 */
#include <errno.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include "measure.h"

/* These are newer than Debian 12's headers. A kernel that lacks them is measured without. */
#define SET_NOTIFY_FLAGS SECCOMP_IOW(4, __u64)
enum { SYNC_WAKE_UP = 1, LOCAL_PORT_RANGE = 51 };

static uint32_t seal;

/* A socket whose range of local ports is one port that is taken cannot connect again. */
static uint32_t hold_port(void)
{
	struct sockaddr_in6 address = { .sin6_family = AF_INET6 };
	int fd = must(socket(AF_INET6, SOCK_STREAM, 0), "socket");

	must(bind(fd, (struct sockaddr *)&address, sizeof(address)), "bind");
	must(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }),
	     "getsockname");
	return (uint32_t)ntohs(address.sin6_port) << 16 | ntohs(address.sin6_port);
}

static bool has_ended(int filter)
{
	struct pollfd state = { .fd = filter };

	return errno != EINTR && poll(&state, 1, 0) == 1;
}

static bool goes_outside(const struct seccomp_notif *request, struct sockaddr_in *address)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
	struct iovec theirs = { (void *)(uintptr_t)request->data.args[1], sizeof(*address) };

	process_vm_readv((pid_t)request->pid, &(struct iovec){ address, sizeof(*address) }, 1,
			 &theirs, 1, 0);
	return address->sin_family == AF_INET && address->sin_addr.s_addr != htonl(INADDR_LOOPBACK);
}

/* Returns the program's result. */
static int swap(int filter, const struct seccomp_notif *request, const struct sockaddr_in *address)
{
	int fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
	int result = connect(fd, (const struct sockaddr *)address, sizeof(*address)) ? -errno : 0;

	setsockopt(fd, IPPROTO_IP, LOCAL_PORT_RANGE, &seal, sizeof(seal));
	ioctl(filter, SECCOMP_IOCTL_NOTIF_ADDFD,
	      &(struct seccomp_notif_addfd){ request->id, SECCOMP_ADDFD_FLAG_SETFD, (uint32_t)fd,
					     (uint32_t)request->data.args[0] });
	close(fd);
	return result;
}

static void *answer(void *data)
{
	int filter = (int)(intptr_t)data;
	bool bare = strcmp(program_invocation_short_name, "probe-bare") == 0;

	ioctl(filter, SET_NOTIFY_FLAGS, (unsigned long)SYNC_WAKE_UP);
	for (;;) {
		struct seccomp_notif request = { 0 };
		struct seccomp_notif_resp response = { .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
		struct sockaddr_in address = { 0 };

		if (ioctl(filter, SECCOMP_IOCTL_NOTIF_RECV, &request) == 0) {
			if (bare && request.data.nr == SYS_connect &&
			    goes_outside(&request, &address)) {
				response.error = swap(filter, &request, &address);
				response.flags = 0;
			}
			response.id = request.id;
			ioctl(filter, SECCOMP_IOCTL_NOTIF_SEND, &response);
		} else if (has_ended(filter)) {
			close(filter);
			return NULL;
		}
	}
}

/* The descriptor comes with the first bytes, and the testbed's messages fit one read. */
static int receive_filter(int link)
{
	static char text[1 << 16];
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct msghdr message = { .msg_iov = &(struct iovec){ text, sizeof(text) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	int filter;

	must(recvmsg(link, &message, 0), "recvmsg");
	if (!CMSG_FIRSTHDR(&message))
		errx(1, "a hand-over came without a descriptor");
	memcpy(&filter, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(filter));
	close(link);
	return filter;
}

static const char *find_flag(char **argv, const char *prefix)
{
	for (; *argv; argv++)
		if (strncmp(*argv, prefix, strlen(prefix)) == 0)
			return *argv + strlen(prefix);
	errx(2, "usage: probe-floor --listener=PATH --ready-fd=FD");
}

int main(__attribute__((unused)) int argc, char **argv)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int listener = must(socket(AF_UNIX, SOCK_STREAM, 0), "socket");
	int ready = (int)strtol(find_flag(argv, "--ready-fd="), NULL, 10);

	strncpy(address.sun_path, find_flag(argv, "--listener="), sizeof(address.sun_path) - 1);
	must(bind(listener, (struct sockaddr *)&address, sizeof(address)), address.sun_path);
	must(listen(listener, SOMAXCONN), "listen");
	seal = hold_port();
	must(write(ready, "\1", 1), "--ready-fd");
	for (;;) {
		intptr_t filter = receive_filter(must(accept(listener, NULL, NULL), "accept"));
		pthread_t thread;

		if (pthread_create(&thread, NULL, answer, (void *)filter) != 0)
			errx(1, "cannot start a thread");
		pthread_detach(thread);
	}
}
