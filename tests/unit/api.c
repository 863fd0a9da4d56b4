/* The public API: tracking sockets, changing configs, and policy. */
#include "rig.h"

static void open_each_kind(void)
{
	int server = listen_on("0.0.0.0", 80);

	EXPECT(dup2(dial(OUTSIDE, 7000), 50) == 50 && is_on_host(50) && write(50, "abc", 3) == 3);
	EXPECT(dial(OUTSIDE, 8080) >= 0 && is_on_host(accept(server, NULL, NULL)));
	EXPECT(dup2(listen_on("127.0.0.1", 81), 51) == 51 && !is_on_host(dial("127.0.0.1", 81)));
}

static void describe(const struct b4ns_socket *socket, void *data)
{
	g_string_append_printf(data, "\n%d", b4ns_socket_get_kind(socket));
	g_assert_cmpuint(b4ns_socket_get_cookie(socket), !=, 0);
	for (enum b4ns_name name = 0; name <= B4NS_NAME_REAL_PEER; name++) {
		struct sockaddr_storage storage;
		const struct sockaddr_in *in = (const struct sockaddr_in *)&storage;

		if (b4ns_socket_get_name(socket, name, &storage))
			g_string_append_printf(data, " %s:%u", inet_ntoa(in->sin_addr),
					       ntohs(in->sin_port) < 32768 ? ntohs(in->sin_port) :
									     0);
	}
}

static void check_bytes(const struct b4ns_socket *socket, G_GNUC_UNUSED void *data)
{
	uint64_t sent = 0, received = 1;

	g_assert_cmpint(b4ns_socket_get_protocol(socket), ==, IPPROTO_TCP);
	for (int tries = 0; sent != 3 && tries < 1000; tries++, g_usleep(1000))
		g_assert_true(b4ns_socket_get_bytes(socket, &sent, &received));
	g_assert_cmpuint(sent, ==, 3);
	g_assert_cmpuint(received, ==, 0);
}

static void test_tracking(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	g_autoptr(GString) all = g_string_new(NULL), one = g_string_new(NULL);

	g_assert_cmpint(b4ns_config_publish(rig->config, "8080:80"), ==, 0);
	run(rig, open_each_kind);
	g_assert_cmpint(b4ns_container_list_sockets(rig->container, describe, all), ==, 4);
	g_assert_nonnull(strstr(all->str, "\n1 0.0.0.0:80 0.0.0.0:8080"));
	g_assert_nonnull(
		strstr(all->str, "\n0 10.0.2.100:0 192.0.2.1:8080 192.0.2.1:0 192.0.2.1:8080"));
	g_assert_nonnull(
		strstr(all->str, "\n2 10.0.2.100:80 192.0.2.1:0 192.0.2.1:8080 192.0.2.1:0"));
	g_assert_cmpint(b4ns_container_lookup_socket(rig->container, rig->pid, 50, describe, one),
			==, 0);
	g_assert_cmpstr(one->str, ==, "\n0 10.0.2.100:0 192.0.2.1:7000 192.0.2.1:0 192.0.2.1:7000");
	g_assert_cmpint(b4ns_container_lookup_socket(rig->container, rig->pid, 51, NULL, NULL), ==,
			-ENOENT);
	g_assert_cmpuint(b4ns_container_get_counter(rig->container, B4NS_COUNTER_CONNECTS), ==, 2);
	g_assert_cmpuint(b4ns_container_get_counter(rig->container, B4NS_COUNTER_LISTENERS), ==, 1);
	g_assert_cmpuint(b4ns_container_get_kept(rig->container, B4NS_REASON_LOCAL), ==, 1);
	g_assert_cmpint(rig->events[B4NS_EVENT_SWITCHED], ==, 3);
	g_assert_cmpint(
		b4ns_container_lookup_socket(rig->container, rig->pid, 50, check_bytes, NULL), ==,
		0);
}

static void dial_out(void)
{
	listen_on("0.0.0.0", 80);
	EXPECT(is_on_host(dial(OUTSIDE, 7000)));
}

static void test_manual(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	rig->manual = true;
	run(rig, dial_out);
	g_assert_cmpint(rig->foreign, ==, 3);
}

static int port_state(struct rig *rig)
{
	struct sockaddr_storage host;
	uint16_t port;
	int protocol;

	return b4ns_container_get_port(rig->container, 0, &host, &port, &protocol);
}

static bool is_turned_away(struct rig *rig)
{
	struct pollfd caller = { dial(OUTSIDE, 8080), POLLIN, 0 };

	b4ns_context_dispatch(rig->context);
	return caller.fd < 0 || poll(&caller, 1, 100) == 1;
}

static void test_reloads(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	const char *same[] = { "publish", "8080:80", "deny", "203.0.113.0/24", NULL };
	const char *bad[] = { "ignore", "10.0.0.0/8", "deny", "10.0.0.0/33", NULL };
	const char *moved[] = { "publish", "8080:81", NULL };
	struct sockaddr_storage address;
	size_t failed;

	g_assert_cmpint(b4ns_config_publish(rig->config, "8080:80"), ==, 0);
	g_assert_cmpint(b4ns_config_set(rig->config, "host-listeners", "true"), ==, 0);
	run(rig, dial_out);
	g_assert_cmpint(b4ns_config_replace(rig->config, same, &failed), ==, 0);
	g_assert_cmpint(b4ns_config_replace(rig->config, bad, &failed), ==, -EINVAL);
	g_assert_cmpuint(failed, ==, 1);
	g_assert_cmpint(b4ns_config_replace(rig->config, moved, &failed), ==, -EBUSY);
	g_assert_cmpint(port_state(rig), ==, B4NS_PORT_SWITCHED);
	g_assert_cmpint(b4ns_container_get_slow_listener(rig->container, 0, &address), ==, -ENOENT);
	g_assert_false(is_turned_away(rig));

	g_assert_cmpint(b4ns_config_unpublish(rig->config, "8080:80"), ==, 0);
	g_assert_cmpint(port_state(rig), ==, -ENOENT);
	g_assert_cmpint(b4ns_container_get_slow_listener(rig->container, 0, &address), ==,
			B4NS_REASON_NOT_PUBLISHED);
	for (int i = 0; i < 10; i++)
		g_assert_true(is_turned_away(rig));
	g_assert_cmpint(b4ns_config_publish(rig->config, "8080:80"), ==, 0);
	g_assert_cmpint(port_state(rig), ==, B4NS_PORT_SWITCHED);
	g_assert_false(is_turned_away(rig));
	g_assert_cmpint(b4ns_config_set_parent(rig->config, rig->config), ==, -ELOOP);
}

static enum b4ns_reason reason_for(struct rig *rig, const char *ip)
{
	struct sockaddr_in address = address_of(ip, 7000);
	struct b4ns_verdict *verdict;
	enum b4ns_reason reason;

	g_assert_cmpint(b4ns_container_get_verdict(rig->container, (struct sockaddr *)&address,
						   sizeof(address), &verdict),
			==, 0);
	reason = b4ns_verdict_get_reason(verdict);
	g_assert_cmpint(b4ns_verdict_get_action(verdict), ==,
			reason ? B4NS_ACTION_KEEP : B4NS_ACTION_SWITCH);
	b4ns_verdict_free(verdict);
	return reason;
}

static void test_changes_while_running(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	run(rig, dial_out);
	g_assert_cmpint(reason_for(rig, OUTSIDE), ==, B4NS_REASON_NONE);
	g_assert_cmpint(reason_for(rig, "10.0.2.2"), ==, B4NS_REASON_LOCAL);
	g_assert_cmpint(reason_for(rig, "203.0.113.1"), ==, B4NS_REASON_NO_HOST_ROUTE);
	g_assert_cmpint(b4ns_config_ignore(rig->config, "192.0.2.0/24,bad"), ==, -EINVAL);
	g_assert_cmpint(reason_for(rig, OUTSIDE), ==, B4NS_REASON_NONE);
	g_assert_cmpint(b4ns_config_ignore(rig->config, "192.0.2.0/24"), ==, 0);
	g_assert_cmpint(reason_for(rig, OUTSIDE), ==, B4NS_REASON_IGNORED);

	g_assert_cmpint(b4ns_config_publish(rig->config, "8081:80,7000:80"), ==, -EADDRINUSE);
	g_assert_cmpint(dial(OUTSIDE, 8081), ==, -ECONNREFUSED);
	g_assert_cmpint(b4ns_config_publish(rig->config, "8081:80"), ==, 0);
	g_assert_cmpint(dial(OUTSIDE, 8081), >=, 0);
	g_assert_cmpint(port_state(rig), ==, B4NS_PORT_SWITCHED);
	b4ns_config_set_switching(rig->config, false);
	g_assert_cmpint(port_state(rig), ==, B4NS_PORT_RELAYED);
	while (!b4ns_container_get_counter(rig->container, B4NS_COUNTER_RELAYS))
		b4ns_context_dispatch(rig->context);
	g_assert_cmpint(b4ns_config_replace(rig->config,
					    (const char *[]){ "publish", "8081:81", NULL }, NULL),
			==, 0);
	g_assert_cmpint(port_state(rig), ==, B4NS_PORT_IDLE);
	g_assert_cmpint(b4ns_config_unpublish(rig->config, "8081:81"), ==, 0);
	g_assert_cmpint(dial(OUTSIDE, 8081), ==, -ECONNREFUSED);
}

static void by_port(G_GNUC_UNUSED struct b4ns_container *container, struct b4ns_verdict *verdict,
		    G_GNUC_UNUSED void *data)
{
	struct sockaddr_in target = address_of(OUTSIDE, 7000);
	struct sockaddr_storage dialled;
	int pair[2];

	b4ns_verdict_get_destination(verdict, &dialled);
	switch (ntohs(((struct sockaddr_in *)&dialled)->sin_port)) {
	case 1:
		b4ns_verdict_refuse(verdict, EACCES);
		break;
	case 2:
		g_assert_cmpint(
			b4ns_verdict_redirect(verdict, (struct sockaddr *)&target, sizeof(target)),
			==, 0);
		break;
	case 3:
		EXPECT(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair) && write(pair[1], "u", 1) == 1);
		b4ns_verdict_supply(verdict, pair[0]);
		break;
	default:
		b4ns_verdict_keep(verdict);
	}
}

static void dial_by_port(void)
{
	char byte;

	EXPECT(dial("203.0.113.1", 1) == -EACCES && !is_on_host(dial(OUTSIDE, 7000)));
	for (uint16_t port = 2; port <= 3; port++) {
		struct sockaddr_in dialled = address_of("203.0.113.1", port), peer;
		int fd = dial("203.0.113.1", port);

		EXPECT(is_on_host(fd) &&
		       !getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }));
		EXPECT(!memcmp(&peer, &dialled, sizeof(peer)));
		EXPECT(port == 2 || (read(fd, &byte, 1) == 1 && byte == 'u'));
	}
}

static void test_policy(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	b4ns_config_set_policy(rig->config, by_port, NULL);
	run(rig, dial_by_port);
}

static void note_missed(const char *option, G_GNUC_UNUSED int error, void *data)
{
	g_string_append(data, option);
}

static void test_options(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	g_autoptr(GString) missed = g_string_new(NULL);
	int from = socket(AF_INET, SOCK_STREAM, 0), to = socket(AF_INET, SOCK_STREAM, 0), value = 0;

	setsockopt(from, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ 12 }, sizeof(int));
	g_assert_cmpint(b4ns_options_copy(from, to, note_missed, missed), ==, 0);
	getsockopt(to, IPPROTO_TCP, TCP_KEEPIDLE, &value, &(socklen_t){ sizeof(value) });
	g_assert_cmpint(value, ==, 12);
	g_assert_cmpint(
		b4ns_options_copy(from, socket(AF_UNIX, SOCK_STREAM, 0), note_missed, missed), ==,
		1);
	g_assert_cmpstr(missed->str, ==, "TCP_KEEPIDLE");
	g_assert_cmpint(b4ns_options_copy(from, -1, NULL, NULL), ==, -EBADF);
	g_assert_cmpint(b4ns_container_attach(rig->context, rig->config, from, getpid(), 0, NULL),
			==, -EBADF);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	make_host();
	g_test_add("/api/tracking", struct rig, NULL, set_up, test_tracking, tear_down);
	g_test_add("/api/manual", struct rig, NULL, set_up, test_manual, tear_down);
	g_test_add("/api/changes", struct rig, NULL, set_up, test_changes_while_running, tear_down);
	g_test_add("/api/reloads", struct rig, NULL, set_up, test_reloads, tear_down);
	g_test_add("/api/policy", struct rig, NULL, set_up, test_policy, tear_down);
	g_test_add("/api/options", struct rig, NULL, set_up, test_options, tear_down);
	return g_test_run();
}
