#include "rig.h"

void shell(const char *script)
{
	g_assert_cmpint(system(script), ==, 0); // NOLINT(cert-env33-c)
}

int listen_on(const char *ip, uint16_t port)
{
	struct sockaddr_in address = address_of(ip, port);
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	EXPECT(!bind(fd, (struct sockaddr *)&address, sizeof(address)) && !listen(fd, 16));
	return fd;
}

int dial(const char *ip, uint16_t port)
{
	struct sockaddr_in address = address_of(ip, port);
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	return connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ? -errno : fd;
}

static void count_event(const struct b4ns_event *event, void *data)
{
	struct rig *rig = data;

	g_assert_true(b4ns_event_get_container(event) == rig->container);
	g_assert_cmpint(b4ns_event_get_socket(event) != NULL, ==,
			b4ns_event_get_type(event) == B4NS_EVENT_SWITCHED);
	g_assert_cmpint(b4ns_event_get_reason(event) != 0, ==,
			b4ns_event_get_type(event) == B4NS_EVENT_KEPT);
	rig->events[b4ns_event_get_type(event)]++;
}

void set_up(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	g_assert_cmpint(b4ns_context_new(&rig->context), ==, 0);
	b4ns_context_set_event_handler(rig->context, count_event, rig);
	rig->config = b4ns_config_new(rig->context, NULL);
}

static void receive(struct rig *rig)
{
	struct seccomp_notif request = { 0 }, foreign;

	if (ioctl(rig->notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
		return;
	foreign = request;
	foreign.data.nr = SYS_mknodat;
	rig->foreign +=
		b4ns_container_handle_request(rig->container, rig->notify_fd, &foreign) == 0;
	g_assert_cmpint(b4ns_container_handle_request(rig->container, rig->notify_fd, &request), ==,
			1);
}

void start(struct rig *rig, void (*program)(void))
{
	g_autofree char *script = NULL;
	int pair[2], fd;

	EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
	rig->pid = fork();
	if (rig->pid == 0) {
		EXPECT(dup2(pair[1], 3) == 3);
		pair[1] = 3;
		closefrom(4);
		EXPECT(!unshare(CLONE_NEWNET) && (fd = b4ns_filter_load()) >= 0);
		EXPECT(write(pair[1], &fd, sizeof(fd)) > 0 && read(pair[1], &fd, 1) == 1);
		program();
		_exit(write(pair[1], "", 1) != 1 || read(pair[1], &fd, 1) != 0);
	}
	close(pair[1]);
	rig->link = pair[0];
	EXPECT(read(rig->link, &fd, sizeof(fd)) > 0);
	rig->notify_fd = (int)syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, rig->pid, 0), fd, 0);
	g_assert_cmpint(b4ns_container_attach(rig->context, rig->config, rig->notify_fd, rig->pid,
					      rig->manual ? B4NS_ATTACH_MANUAL : 0,
					      &rig->container),
			==, 0);
	script = g_strdup_printf(
		"ip link add ctr type veth peer eth0 netns %d; ip link set ctr up;"
		"ip addr add 10.0.2.2/24 dev ctr; nsenter -t %d -n sh -ec 'ip link set lo up;"
		"ip link set eth0 up; ip addr add 10.0.2.100/24 dev eth0;"
		"ip route add default via 10.0.2.2'",
		rig->pid, rig->pid);
	shell(script);
}

void finish(struct rig *rig)
{
	char byte;

	EXPECT(write(rig->link, "", 1) == 1);

	struct pollfd fds[] = { { rig->link, POLLIN, 0 },
				{ b4ns_context_get_fd(rig->context), POLLIN, 0 },
				{ rig->manual ? rig->notify_fd : -1, POLLIN, 0 } };
	while (poll(fds, G_N_ELEMENTS(fds), -1) > 0 && !fds[0].revents) {
		g_assert_cmpint(b4ns_context_dispatch(rig->context), ==, 0);
		if (fds[2].revents & POLLIN)
			receive(rig);
	}
	g_assert_cmpint(read(rig->link, &byte, 1), ==, 1);
}

void run(struct rig *rig, void (*program)(void))
{
	start(rig, program);
	finish(rig);
}

void tear_down(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	int status;

	if (rig->pid) {
		shell("ip link del ctr");
		close(rig->link);
		/* The library's helpers are not for wait() to see. */
		g_assert_cmpint(wait(&status), ==, rig->pid);
		g_assert_cmpint(status, ==, 0);
		while (b4ns_container_is_attached(rig->container))
			b4ns_context_dispatch(rig->context);
		g_assert_cmpint(rig->events[B4NS_EVENT_DETACHED], ==, 1);
		g_assert_null(b4ns_context_get_container(rig->context, 0));
	}
	b4ns_container_unref(rig->container);
	b4ns_config_unref(rig->config);
	b4ns_context_free(rig->context);
}

void make_host(void)
{
	EXPECT(unshare(CLONE_NEWNET) == 0);
	shell("ip link set lo up; ip link add out type veth peer far; ip link set out up;"
	      "ip link set far up; ip addr add " OUTSIDE "/24 dev out");
	listen_on("0.0.0.0", 7000);
}
