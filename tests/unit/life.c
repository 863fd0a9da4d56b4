/* A container's life through the public API: detaching from callbacks, threads, and resuming. */
#include <pthread.h>

#include "rig.h"

static void dial_out(void)
{
	EXPECT(is_on_host(dial(OUTSIDE, 7000)));
}

static void dial_and_listen(void)
{
	listen_on("0.0.0.0", 80);
	dial(OUTSIDE, 7000);
}

static void detach(struct rig *rig)
{
	if (!rig->container || !b4ns_container_is_attached(rig->container))
		return;
	b4ns_container_detach(rig->container);
	g_assert_true(b4ns_container_is_attached(rig->container));
	rig->foreign++;
}

static void detach_from_log(G_GNUC_UNUSED enum b4ns_log_level level, const char *message, void *rig)
{
	if (strstr(message, "switched a connection"))
		detach(rig);
}

static void detach_from_event(const struct b4ns_event *event, void *data)
{
	struct rig *rig = data;

	rig->events[b4ns_event_get_type(event)]++;
	if (b4ns_event_get_socket(event) &&
	    b4ns_socket_get_kind(b4ns_event_get_socket(event)) == B4NS_SOCKET_OUTBOUND)
		detach(rig);
}

static void detach_from_policy(G_GNUC_UNUSED struct b4ns_container *container,
			       G_GNUC_UNUSED struct b4ns_verdict *verdict, void *rig)
{
	detach(rig);
}

static void detach_from_store(const char *name, G_GNUC_UNUSED int fd, void *rig)
{
	if (g_str_has_prefix(name, "port."))
		detach(rig);
}

static void detach_from_listing(G_GNUC_UNUSED const struct b4ns_socket *socket, void *rig)
{
	detach(rig);
}

static void test_detach_from(struct rig *rig, const void *callback)
{
	g_assert_cmpint(b4ns_config_publish(rig->config, "8080:80"), ==, 0);
	if (g_str_equal(callback, "log"))
		b4ns_context_set_log(rig->context, B4NS_LOG_DEBUG, detach_from_log, rig);
	if (g_str_equal(callback, "event"))
		b4ns_context_set_event_handler(rig->context, detach_from_event, rig);
	if (g_str_equal(callback, "policy"))
		b4ns_config_set_policy(rig->config, detach_from_policy, rig);
	run(rig, dial_and_listen);
	if (g_str_equal(callback, "store"))
		b4ns_context_set_store(rig->context, detach_from_store, rig);
	if (g_str_equal(callback, "listing"))
		g_assert_cmpint(
			b4ns_container_list_sockets(rig->container, detach_from_listing, rig), ==,
			2);
	b4ns_context_set_store(rig->context, NULL, NULL);
	g_assert_cmpint(rig->foreign, >, 0);
	b4ns_context_dispatch(rig->context);
	g_assert_false(b4ns_container_is_attached(rig->container));
}

/* The dispatch within the request finds that the container has ended, and drops the last reference.
 */
static void test_request_after_the_end(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	struct b4ns_container *container;

	rig->manual = true;
	run(rig, dial_out);
	b4ns_context_set_event_handler(rig->context, NULL, NULL);
	g_assert_cmpint(b4ns_container_list_sockets(rig->container, detach_from_listing, rig), ==,
			1);
	container = g_steal_pointer(&rig->container);
	b4ns_container_unref(container);
	g_assert_cmpint(b4ns_container_handle_request(container, rig->notify_fd,
						      &(struct seccomp_notif){ 0 }),
			==, -ESRCH);
	g_assert_null(b4ns_context_get_container(rig->context, 0));
	close(rig->link);
	EXPECT(waitpid(rig->pid, NULL, 0) == rig->pid);
	rig->pid = 0;
}

static void *serve(void *container)
{
	b4ns_container_serve(container);
	b4ns_container_unref(container);
	return NULL;
}

static void dial_often(void)
{
	int server = listen_on("0.0.0.0", 80);

	for (int i = 0; i < 300; i++) {
		int out = dial(OUTSIDE, 7000 + (i > 0)), in = dial("127.0.0.1", 80);
		struct sockaddr_in peer = { 0 };

		EXPECT(i > 0 ? out == -ECONNREFUSED : is_on_host(out));
		close(accept(server, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }));
		EXPECT(peer.sin_addr.s_addr == htonl(INADDR_LOOPBACK) && !close(in));
	}
}

/* The main thread never dispatches meanwhile, and changes and reads all that it can. */
static void test_thread(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	struct pollfd end;
	pthread_t thread;

	g_assert_cmpint(b4ns_context_set_alarm(rig->context, SIGRTMAX), ==, 0);
	g_assert_cmpint(b4ns_config_publish(rig->config, "8080:80"), ==, 0);
	start(rig, dial_often);
	g_assert_cmpint(b4ns_container_set_threaded(rig->container, true), ==, 0);
	EXPECT(!pthread_create(&thread, NULL, serve, b4ns_container_ref(rig->container)));
	EXPECT(write(rig->link, "", 1) == 1);
	for (end = (struct pollfd){ rig->link, POLLIN, 0 }; poll(&end, 1, 1) == 0;) {
		const char *settings[] = { "publish", "8080:80", "ignore", "198.51.100.0/24",
					   NULL };

		g_assert_cmpint(b4ns_config_publish(rig->config, "8081:80"), ==, 0);
		g_assert_cmpint(b4ns_config_replace(rig->config, settings, NULL), ==, 0);
		b4ns_container_list_sockets(rig->container, NULL, NULL);
	}
	g_assert_cmpint(read(rig->link, &(char){ 0 }, 1), ==, 1);
	g_assert_cmpuint(b4ns_container_get_counter(rig->container, B4NS_COUNTER_CONNECTS), ==,
			 300);
	g_assert_cmpint(b4ns_container_set_threaded(rig->container, false), ==, 0);
	EXPECT(!pthread_join(thread, NULL));
}

static void keep(const char *name, int fd, void *stored)
{
	if (fd >= 0)
		g_hash_table_insert(stored, g_strdup(name), GINT_TO_POINTER(dup(fd)));
}

static void refuse(G_GNUC_UNUSED struct b4ns_container *container, struct b4ns_verdict *verdict,
		   G_GNUC_UNUSED void *data)
{
	b4ns_verdict_refuse(verdict, EHOSTDOWN);
}

/* Leaves the rig with a new context, and the container on a bare config. */
static void crash_and_resume(struct rig *rig)
{
	g_autoptr(GHashTable) stored = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GHashTableIter iterator;
	void *name, *fd;

	b4ns_context_set_store(rig->context, keep, stored);
	b4ns_config_unref(rig->config);
	b4ns_context_free(rig->context);
	b4ns_container_unref(rig->container);
	rig->events[B4NS_EVENT_DETACHED] = 0;
	set_up(rig, NULL);
	g_hash_table_iter_init(&iterator, stored);
	while (g_hash_table_iter_next(&iterator, &name, &fd))
		b4ns_context_restore(rig->context, name, GPOINTER_TO_INT(fd));
	g_assert_cmpint(b4ns_context_resume(rig->context, rig->config), ==, 1);
	rig->container = b4ns_container_ref(b4ns_context_get_container(rig->context, 0));
}

static void dial_in_vain(void)
{
	EXPECT(dial(OUTSIDE, 7000) == -EACCES);
}

static void dial_to_the_callback(void)
{
	EXPECT(dial(OUTSIDE, 7000) == -EHOSTDOWN);
}

static void add_layer(struct rig *rig)
{
	struct b4ns_config *parent = rig->config;

	rig->config = b4ns_config_new(rig->context, parent);
	b4ns_config_unref(parent);
}

static void test_resume(struct rig *rig, const void *lost)
{
	bool is_given_again = g_str_equal(lost, "callback-again");

	add_layer(rig);
	if (g_str_equal(lost, "middle-rules")) {
		g_assert_cmpint(b4ns_config_set(rig->config, "deny", OUTSIDE), ==, 0);
		add_layer(rig);
	} else {
		b4ns_config_set_policy(rig->config, refuse, NULL);
	}
	start(rig, is_given_again ? dial_to_the_callback : dial_in_vain);
	crash_and_resume(rig);
	crash_and_resume(rig);
	if (is_given_again)
		b4ns_config_set_policy(b4ns_container_get_config(rig->container), refuse, NULL);
	finish(rig);
}

static void test_name(struct rig *rig, G_GNUC_UNUSED const void *data)
{
	g_autoptr(GString) name = g_string_new(NULL);

	run(rig, dial_out);
	while (name->len < 300)
		g_string_append(name, "\u00e9");
	b4ns_container_set_name(rig->container, name->str);
	g_assert_cmpstr(b4ns_container_get_name(rig->container), ==,
			g_string_truncate(name, 254)->str);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *group, *name;
		void (*test)(struct rig *rig, const void *data);
	} tests[] = {
		{ "/detach/", "log", test_detach_from },
		{ "/detach/", "event", test_detach_from },
		{ "/detach/", "policy", test_detach_from },
		{ "/detach/", "store", test_detach_from },
		{ "/detach/", "listing", test_detach_from },
		{ "/detach/", "request", test_request_after_the_end },
		{ "/resume/", "callback", test_resume },
		{ "/resume/", "callback-again", test_resume },
		{ "/resume/", "middle-rules", test_resume },
		{ "/", "thread", test_thread },
		{ "/", "name", test_name },
	};

	g_test_init(&argc, &argv, NULL);
	make_host();
	for (size_t i = 0; i < G_N_ELEMENTS(tests); i++) {
		g_autofree char *path = g_strconcat(tests[i].group, tests[i].name, NULL);

		g_test_add(path, struct rig, tests[i].name, set_up, tests[i].test, tear_down);
	}
	return g_test_run();
}
