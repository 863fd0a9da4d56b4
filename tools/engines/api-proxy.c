/*
 * A proxy in front of RootlessKit's API, for as long as we have ports of Docker's. It answers the
 * requests for those ports (see docker-ports.c), and passes all others on as they are.
 *
 * Docker cannot be told of another socket, so ours takes the name of RootlessKit's, which gets it
 * back at the end. The proxy is two processes, so that this happens even if one of them is killed.
 */
#include "api-proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/http.h"
#include "common/passing.h"
#include "docker-ports.h"
#include "docker.h"
#include "rootlesskit.h"
#include "system.h"

#define TAKE "/bypass4netns/take"

enum { READY_FD = 4, REQUEST_SECONDS = 5, ANSWER_MS = 60 * 1000, IDLE_MS = 100, PIECE = 4096 };

struct proxy {
	char *path, *real; /* the usual name, and RootlessKit's socket meanwhile */
	int listener;
	guint64 inode; /* of our socket's file */
	struct docker_ports ports;
};

/* A runtime holds this from looking for the proxy until that has answered. */
static int take_lock(int flags)
{
	g_autofree char *socket = rootlesskit_find(), *path = g_strconcat(socket, ".lock", NULL);
	int fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd >= 0 && flock(fd, LOCK_EX | flags) < 0)
		fd_close(&fd);
	return fd;
}

static bool read_more(int fd, GString *text)
{
	char piece[PIECE];
	ssize_t length = read(fd, piece, sizeof(piece));

	if (length > 0)
		g_string_append_len(text, piece, length);
	return length > 0;
}

static bool send_all(int fd, GString *text)
{
	bool sent = send(fd, text->str, text->len, MSG_NOSIGNAL) == (ssize_t)text->len;

	g_string_truncate(text, 0);
	return sent;
}

/* Each connection is for one request, so that we see the next. */
static void pass_on(const struct proxy *proxy, int client, GString *text)
{
	auto_fd server = rootlesskit_connect(proxy->real);
	struct pollfd fds[] = { { server, POLLIN }, { client, POLLIN } };

	g_string_insert(text, (gssize)MIN(strcspn(text->str, "\n") + 1, text->len),
			"Connection: close\r\n");
	if (!send_all(server, text))
		return;
	while (poll(fds, G_N_ELEMENTS(fds), ANSWER_MS) > 0) {
		if (fds[0].revents && !(read_more(server, text) && send_all(client, text)))
			return;
		if (fds[1].revents && !(read_more(client, text) && send_all(server, text)))
			fds[1].fd = -1;
	}
}

/* Returns NULL for a request that is RootlessKit's, or sets error. */
static GString *answer(struct proxy *proxy, const struct http_request *request, const char *text,
		       GError **error)
{
	g_autoptr(JsonObject) body = json_read_object(text, request->body_length, NULL);
	g_autofree char *line = g_strconcat(request->method, " ", request->path, NULL);
	g_autofree char *spec = NULL, *status = NULL;
	int id;

	if (g_str_equal(line, "POST " TAKE)) {
		docker_ports_take(&proxy->ports, json_get_text(body, "id"),
				  (pid_t)json_get_number(body, "pid"), error);
		return http_respond(200, "{}");
	}
	if (g_str_has_prefix(line, "DELETE " ROOTLESSKIT_PORTS "/")) {
		id = (int)strtol(strrchr(line, '/') + 1, NULL, 10);
		return docker_ports_remove(&proxy->ports, id) ? http_respond(200, "{}") : NULL;
	}
	if (!body || !g_str_equal(line, "POST " ROOTLESSKIT_PORTS) ||
	    !(id = docker_ports_add(&proxy->ports, body, error)))
		return NULL;
	spec = json_print_object(body, false);
	status = g_strdup_printf("{\"id\":%d,\"spec\":%s}", id, spec);
	return http_respond(201, status);
}

static void serve(struct proxy *proxy)
{
	auto_fd client = accept4(proxy->listener, NULL, NULL, SOCK_CLOEXEC);
	g_autoptr(GString) text = g_string_new(NULL), response = NULL, refusal = NULL;
	g_autoptr(GError) error = NULL;
	struct http_request request = { 0 };
	const char *problem;
	int status = 0;

	while (!status && client >= 0 && fd_wait(client, REQUEST_SECONDS) &&
	       read_more(client, text))
		status = http_scan(&request, text->str, text->len, &problem);
	if (status == 200)
		response = answer(proxy, &request, text->str + request.body_start, &error);
	if (error)
		refusal = http_refuse(400, error->message);
	if (response)
		send_all(client, refusal ? refusal : response);
	else if (status)
		pass_on(proxy, client, text);
	http_request_clear(&request);
}

/* After a restart of Docker the name is no longer ours. */
static void step_aside(const struct proxy *proxy)
{
	if (system_inode(proxy->path) == proxy->inode)
		rename(proxy->real, proxy->path);
}

static bool leave(struct proxy *proxy)
{
	auto_fd lock = take_lock(LOCK_NB);

	if (lock < 0 && errno == EWOULDBLOCK)
		return false;
	step_aside(proxy);
	while (fd_wait(proxy->listener, 0))
		serve(proxy);
	return true;
}

static void run(struct proxy *proxy)
{
	g_autoptr(GArray) fds = g_array_new(FALSE, FALSE, sizeof(struct pollfd));
	struct pollfd listener = { proxy->listener, POLLIN };

	docker_ports_init(&proxy->ports, proxy->real);
	for (;;) {
		int timeout = docker_ports_tidy(&proxy->ports);
		bool is_idle = !proxy->ports.containers->len;

		if (is_idle && leave(proxy))
			break;
		g_array_append_val(g_array_set_size(fds, 0), listener);
		docker_ports_list_fds(&proxy->ports, fds);
		poll((struct pollfd *)fds->data, fds->len, is_idle ? IDLE_MS : timeout);
		if (g_array_index(fds, struct pollfd, 0).revents)
			serve(proxy);
	}
	docker_ports_clear(&proxy->ports);
}

/* The name never leads nowhere. */
static bool step_in(struct proxy *proxy)
{
	g_autofree char *fresh = g_strconcat(proxy->path, ".new", NULL);

	unlink(fresh);
	unlink(proxy->real);
	proxy->listener = passing_listen(fresh, SOCK_STREAM);
	proxy->inode = system_inode(fresh);
	return proxy->listener >= 0 && link(proxy->path, proxy->real) == 0 &&
	       rename(fresh, proxy->path) == 0;
}

int api_proxy_main(void)
{
	g_autofree char *path = rootlesskit_find();
	g_autofree char *real = path ? g_strconcat(path, ".real", NULL) : NULL;
	struct proxy proxy = { path, real };
	pid_t child;

	if (!path)
		cli_die(EXIT_USAGE, ROOTLESSKIT_FOLDER " is not set");
	cli_raise_file_limit();
	if (!step_in(&proxy))
		cli_die(EXIT_FAILURE, "cannot listen at %s: %s", path, g_strerror(errno));
	child = fork();
	if (child == 0) {
		docker_hang_up(path);
		G_GNUC_UNUSED ssize_t written = write(READY_FD, "", 1);
		close(READY_FD);
		run(&proxy);
		return EXIT_SUCCESS;
	}
	close(READY_FD);
	signal(SIGTERM, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	if (child > 0)
		waitpid(child, NULL, 0);
	step_aside(&proxy);
	return child < 0;
}

bool api_proxy_take(struct takeover *takeover, GError **error)
{
	g_autofree char *socket = rootlesskit_find(), *self = process_find_self();
	g_autoptr(JsonObject) request = json_object_new(), result = NULL;
	g_autoptr(GError) failure = NULL;
	auto_fd lock = take_lock(0);

	json_object_set_string_member(request, "id", takeover->id);
	json_object_set_int_member(request, "pid", takeover->pid);
	result = rootlesskit_ask(socket, "POST", TAKE, request, &failure);
	if (result || failure->code == 400)
		return result || fail(error, "%s", failure->message);
	if (failure->code == 404 && lock >= 0 && self &&
	    system_start(PATH(self, self, "api-proxy"), -1, -1, false, NULL)) {
		result = rootlesskit_ask(socket, "POST", TAKE, request, error);
		return result != NULL;
	}
	takeover_give_up(takeover);
	takeover_publish(takeover, NULL);
	return true;
}
