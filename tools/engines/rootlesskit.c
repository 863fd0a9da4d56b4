/*
 * For each port of -p, dockerd runs a rootlesskit-docker-proxy, which has RootlessKit listen on the
 * host. We have RootlessKit stop; the proxy stays, and at its end only logs that the port is gone.
 */
#include "rootlesskit.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/passing.h"
#include "json-edit.h"
#include "spec.h"
#include "system.h"

enum { PATIENCE_SECONDS = 30 };

static bool is_neighbour(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", pid);

	return system_inode(path) == system_inode("/proc/self/ns/net");
}

GArray *rootlesskit_list(const char *const *addresses)
{
	GArray *forwards = g_array_new(FALSE, FALSE, sizeof(struct forward));
	g_autoptr(GArray) proxies = system_list_commands("rootlesskit-docker-proxy");

	for (guint i = 0; i < proxies->len; i++) {
		GStrv words = g_array_index(proxies, struct command, i).words;
		struct forward forward;

		if (!is_neighbour(g_array_index(proxies, struct command, i).pid) ||
		    !g_str_equal(system_find_flag(words, "-proto"), "tcp") ||
		    !g_strv_contains(addresses, system_find_flag(words, "-container-ip")))
			continue;
		g_strlcpy(forward.ip, system_find_flag(words, "-host-ip"), sizeof(forward.ip));
		forward.host = (int)strtol(system_find_flag(words, "-host-port"), NULL, 10);
		forward.container =
			(int)strtol(system_find_flag(words, "-container-port"), NULL, 10);
		g_array_append_val(forwards, forward);
	}
	return forwards;
}

/* With HTTP/1.0 the answer is never chunked, and ends with the connection. Returns its body. */
static char *ask(const char *method, const char *path, GError **error)
{
	const char *folder = g_getenv("ROOTLESSKIT_STATE_DIR"), *body;
	g_autofree char *address = g_build_filename(folder ? folder : "", "api.sock", NULL);
	g_autoptr(GString) answer = g_string_new(NULL);
	auto_fd fd = passing_connect(address, SOCK_STREAM);
	struct timeval patience = { .tv_sec = PATIENCE_SECONDS };

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    dprintf(fd, "%s /v1/ports%s HTTP/1.0\r\n\r\n", method, path) < 0 ||
	    !fd_read_all(fd, answer, SIZE_MAX)) {
		fail(error, "cannot reach RootlessKit at %s: %s", address,
		     g_strerror(fd < 0 ? -fd : errno));
		return NULL;
	}
	body = strstr(answer->str, "\r\n\r\n");
	if (body && g_str_has_prefix(answer->str, "HTTP/1.0 2"))
		return g_strdup(body);
	fail(error, "RootlessKit refuses %s /v1/ports%s: %s", method, path,
	     g_strstrip(body ? (char *)body : answer->str));
	return NULL;
}

static bool is_among(JsonObject *port, const GArray *forwards)
{
	JsonObject *spec = json_find_object(port, PATH("spec"));
	bool tcp = g_str_has_prefix(json_get_text(spec, "proto"), "tcp");

	for (guint i = 0; tcp && i < forwards->len; i++) {
		const struct forward *forward = &g_array_index(forwards, struct forward, i);

		if (json_get_number(spec, "parentPort") == forward->host &&
		    !g_strcmp0(json_find_string(spec, PATH("parentIP")), forward->ip))
			return true;
	}
	return false;
}

bool rootlesskit_release(const GArray *forwards, GError **error)
{
	g_autofree char *body = ask("GET", "", error);
	g_autofree char *text = body ? g_strconcat("{\"ports\":", body, "}", NULL) : NULL;
	g_autoptr(JsonObject) root = text ? json_read_object(text, strlen(text), error) : NULL;
	JsonArray *ports;

	if (!root || !json_read_list(root, "ports", JSON_TYPE_OBJECT, &ports, error))
		return false;
	for (guint i = 0; i < json_list_length(ports); i++) {
		JsonObject *port = json_array_get_object_element(ports, i);
		g_autofree char *path = g_strdup_printf("/%d", (int)json_get_number(port, "id"));
		g_autofree char *answer = NULL;

		if (is_among(port, forwards) && !(answer = ask("DELETE", path, error)))
			return false;
	}
	return true;
}
