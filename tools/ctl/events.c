/* b4nsctl events: follows the connections of both daemons' containers. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/passing.h"
#include "ctl.h"
#include "json.h"
#include "show.h"

enum { MOST_DAEMONS = 2, PIECE = 64 * 1024 };

/* Returns a negative errno if no daemon is there. */
static int subscribe(const char *socket)
{
	static const char request[] = "GET /v1/events HTTP/1.1\r\nHost: bypass4netns\r\n\r\n";
	int fd = socket ? passing_connect(socket, SOCK_STREAM) : -ENOENT;

	if (fd >= 0)
		send(fd, request, strlen(request), MSG_NOSIGNAL);
	return fd;
}

static void print_line(const char *line, const GPtrArray *ids, bool json)
{
	g_autoptr(JsonObject) event =
		*line == '{' ? json_read_object(line, strlen(line), NULL) : NULL;

	if (g_str_has_prefix(line, "HTTP/") && !strstr(line, " 200 "))
		cli_die(EXIT_FAILURE,
			"the daemon is of an earlier release, which has no events; restart it");
	if (!event || !(json_object_has_member(event, "missed") || ctl_is_among(event, ids)))
		return;
	if (json)
		show_json(event, false);
	else
		show_event(event);
}

/* Returns false at the end of the stream. */
static bool read_lines(int fd, GString *text, const GPtrArray *ids, bool json)
{
	char piece[PIECE], *line, *end;
	ssize_t length = read(fd, piece, sizeof(piece));

	g_string_append_len(text, piece, MAX(length, 0));
	for (line = text->str; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		print_line(line, ids, json);
	}
	g_string_erase(text, 0, length > 0 ? line - text->str : -1);
	if (fflush(stdout) != 0)
		cli_die(EXIT_FAILURE, "cannot write: %s", g_strerror(errno));
	return length > 0;
}

int events_main(int argc, char **argv)
{
	gboolean json = FALSE;
	const GOptionEntry entries[] = {
		{ "json", 0, 0, G_OPTION_ARG_NONE, &json, "Print a line of JSON for each", NULL },
		{ 0 },
	};
	GString *texts[MOST_DAEMONS] = { g_string_new(NULL), g_string_new(NULL) };
	struct pollfd streams[MOST_DAEMONS];
	GPtrArray *ids;
	GStrv sockets;

	ctl_parse("[CONTAINER...]", "Follows the containers' connections as they happen.", entries,
		  0, G_MAXINT, &argc, &argv);
	ids = ctl_find_ids(argv + 1);
	sockets = ctl_list_sockets();
	for (int i = 0; i < MOST_DAEMONS; i++)
		streams[i] = (struct pollfd){ subscribe(sockets[i]), POLLIN };
	while ((streams[0].fd >= 0 || streams[1].fd >= 0) && poll(streams, MOST_DAEMONS, -1) > 0) {
		for (int i = 0; i < MOST_DAEMONS; i++) {
			if (!streams[i].revents || read_lines(streams[i].fd, texts[i], ids, json))
				continue;
			cli_say(B4NS_LOG_WARNING,
				"the daemon has hung up, so events may be missing");
			close(streams[i].fd);
			g_usleep(G_USEC_PER_SEC / 2);
			streams[i].fd = subscribe(sockets[i]);
		}
	}
	ctl_miss_daemon(sockets);
}
