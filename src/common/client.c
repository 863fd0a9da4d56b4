/* The client of the daemon's API. */
#include "common/client.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/passing.h"

#define CLIENT_ERROR g_quark_from_static_string("client")

enum { SECONDS_TO_READ = 5, SECONDS_TO_ANSWER = 30, LARGEST_ANSWER = 64 * 1024 * 1024 };

/* A daemon that has read the request is at work on it, and gets longer than one that has not. */
static int await_answer(int fd)
{
	int unread = 0;

	if (fd_wait(fd, SECONDS_TO_READ))
		return 0;
	if (ioctl(fd, SIOCOUTQ, &unread) == 0 && unread)
		return -EAGAIN;
	return fd_wait(fd, SECONDS_TO_ANSWER - SECONDS_TO_READ) ? 0 : -ETIMEDOUT;
}

/* Returns 0 or a negative errno. */
static int exchange(int fd, const char *request, GString *response)
{
	struct timeval patience = { .tv_sec = SECONDS_TO_READ };
	ssize_t length = 0;
	int result;

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	for (size_t left = strlen(request); left; request += length, left -= (size_t)length) {
		length = TEMP_FAILURE_RETRY(send(fd, request, left, MSG_NOSIGNAL));
		if (length < 0)
			return -errno;
	}
	result = await_answer(fd);
	if (result < 0)
		return result;
	if (!fd_read_all(fd, response, LARGEST_ANSWER))
		return -errno;
	return response->len ? 0 : -ECONNRESET;
}

static const char *explain(int error)
{
	if (error == ENOENT || error == ECONNREFUSED)
		return "it is not running";
	if (error == EPIPE || error == ECONNRESET)
		return "it hung up; it serves only its own user";
	if (error == EPROTO)
		return "its answer is not understood";
	if (error == EAGAIN)
		return "it has been silent for 5 seconds; it may be stopped, or out of descriptors";
	return error == ETIMEDOUT ? "it did not answer in 30 seconds" : g_strerror(error);
}

JsonObject *client_request(const char *socket, const char *method, const char *path,
			   JsonObject *body, GError **error)
{
	g_autofree char *json = body ? json_print_object(body, false) : g_strdup("");
	g_autofree char *request = g_strdup_printf(
		"%s %s HTTP/1.1\r\nHost: bypass4netns\r\nContent-Length: %zu\r\n\r\n%s", method,
		path, strlen(json), json);
	g_autoptr(GString) response = g_string_new(NULL);
	g_autoptr(JsonObject) answer = NULL;
	auto_fd fd = passing_connect(socket, SOCK_STREAM);
	int result = fd < 0 ? fd : exchange(fd, request, response);
	const char *gap = strstr(response->str, "\r\n\r\n");

	if (result == 0 && gap && g_str_has_prefix(response->str, "HTTP/1.1 "))
		answer = json_read_object(gap, strlen(gap), NULL);
	if (!answer) {
		result = result < 0 ? result : -EPROTO;
		g_set_error(error, CLIENT_ERROR, result, "cannot ask the daemon at %s: %s", socket,
			    explain(-result));
		return NULL;
	}
	result = (int)g_ascii_strtoll(response->str + strlen("HTTP/1.1 "), NULL, 10);
	if (result / 100 == 2)
		return g_steal_pointer(&answer);
	g_set_error_literal(error, CLIENT_ERROR, result, json_get_text(answer, "message"));
	return NULL;
}

bool client_found_no_daemon(const GError *error)
{
	return error->code == -ENOENT || error->code == -ECONNREFUSED;
}

char *client_path(const char *collection, const char *id, const char *rest)
{
	g_autofree char *escaped = g_uri_escape_string(id, NULL, FALSE);

	return g_strconcat("/v1/", collection, "/", escaped, rest, NULL);
}
