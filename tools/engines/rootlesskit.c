/* A client of the API of RootlessKit, which forwards the ports of rootless Docker and nerdctl. */
#include "rootlesskit.h"

#include <errno.h>

#include "common/passing.h"
#include "system.h"

#define ROOTLESSKIT_ERROR g_quark_from_static_string("rootlesskit")
#define VERSION "HTTP/1.0" /* whose answers are never chunked, and end with the connection */

enum { PATIENCE_SECONDS = 60 };

char *rootlesskit_find(void)
{
	const char *folder = g_getenv(ROOTLESSKIT_FOLDER);

	return folder && *folder ? g_build_filename(folder, ROOTLESSKIT_SOCKET, NULL) : NULL;
}

int rootlesskit_connect(const char *socket)
{
	struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
	int fd = passing_connect(socket, SOCK_STREAM);

	if (fd < 0) {
		errno = -fd;
		return -1;
	}
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	return fd;
}

JsonObject *rootlesskit_ask(const char *socket, const char *method, const char *path,
			    JsonObject *body, GError **error)
{
	g_autofree char *json = body ? json_print_object(body, false) : g_strdup(""), *text = NULL;
	g_autofree char *request =
		g_strdup_printf("%s %s " VERSION "\r\nContent-Length: %zu\r\n\r\n%s", method, path,
				strlen(json), json);
	g_autoptr(GString) response = g_string_new(NULL);
	g_autoptr(JsonObject) result = NULL;
	auto_fd fd = rootlesskit_connect(socket);
	const char *message;
	char *answer;
	int status;

	if (fd < 0 || passing_send(fd, request, -1) < 0 || !fd_read_all(fd, response, SIZE_MAX)) {
		g_set_error(error, ROOTLESSKIT_ERROR, -errno, "cannot reach RootlessKit at %s: %s",
			    socket, g_strerror(errno));
		return NULL;
	}
	answer = strstr(response->str, "\r\n\r\n");
	status = answer ? (int)g_ascii_strtoll(response->str + strcspn(response->str, " "), NULL,
					       10) :
			  0;
	answer = g_strstrip(answer ? answer : response->str);
	text = g_strconcat("{\"answer\":", *answer ? answer : "null", "}", NULL);
	result = json_read_object(text, strlen(text), NULL);
	if (result && status / 100 == 2)
		return g_steal_pointer(&result);
	message = json_find_string(result, PATH("answer", "message"));
	g_set_error(error, ROOTLESSKIT_ERROR, status, "%s %s at %s: %s", method, path, socket,
		    message ? message : answer);
	return NULL;
}

/* The API does not tell this driver from "none". The child has RootlessKit's own flags. */
bool rootlesskit_is_implicit(const char *socket)
{
	g_autoptr(JsonObject) info = rootlesskit_ask(socket, "GET", "/v1/info", NULL, NULL);
	g_auto(GStrv) words = process_read_words(
		(pid_t)json_get_number(json_find_object(info, PATH("answer")), "childPID"),
		"cmdline");

	return g_strv_contains((const char *const *)words, "--port-driver=implicit") ||
	       g_str_equal(system_find_flag(words, "--port-driver"), "implicit");
}

bool rootlesskit_remove_port(const char *socket, int id, GError **error)
{
	g_autofree char *path = g_strdup_printf(ROOTLESSKIT_PORTS "/%d", id);
	g_autoptr(JsonObject) result = rootlesskit_ask(socket, "DELETE", path, NULL, error);

	return result != NULL;
}

void rootlesskit_examine(const char *engine, const char *folder, setup_report_fn report)
{
	g_autofree char *socket = g_build_filename(folder, ROOTLESSKIT_SOCKET, NULL);
	g_autoptr(JsonObject) info = rootlesskit_ask(socket, "GET", "/v1/info", NULL, NULL);
	g_autoptr(JsonObject) ports = rootlesskit_ask(socket, "GET", ROOTLESSKIT_PORTS, NULL, NULL);
	const char *network = json_find_string(info, PATH("answer", "networkDriver", "driver"));

	if (network && !g_strv_contains(PATH("slirp4netns", "pasta", "gvisor-tap-vsock"), network))
		report(true, "have RootlessKit use slirp4netns, pasta or gvisor-tap-vsock",
		       "%s: outbound connections stay on the slow path, because RootlessKit's network is %s",
		       engine, network);
	if (info && !ports && !rootlesskit_is_implicit(socket))
		report(true, "have RootlessKit use the port driver builtin or implicit",
		       "%s: -p stays on the slow path, because RootlessKit's port driver lists no ports",
		       engine);
}
