/*
 * The doctor's real connection. Under b4ns-run, this program listens on a port that is published
 * on the host's loopback, and connects to itself. So it needs no network, and touches none.
 */
#include "trial.h"

#include <arpa/inet.h>
#include <errno.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/process.h"

#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif

enum { INNER_PORT = 5000, PATIENCE_SECONDS = 20 };

static struct sockaddr_in make_address(in_addr_t ip, uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(ip) } };
}

static uint64_t get_namespace(int fd)
{
	uint64_t cookie = 0;

	getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){ sizeof(cookie) });
	return cookie;
}

int trial_run_inside(void)
{
	struct sockaddr_in any = make_address(INADDR_ANY, INNER_PORT);
	struct sockaddr_in self = make_address(INADDR_LOOPBACK, INNER_PORT);
	int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	uint64_t own = get_namespace(client);
	char byte = 0;

	alarm(PATIENCE_SECONDS);
	if (bind(server, (struct sockaddr *)&any, sizeof(any)) < 0 || listen(server, 1) < 0 ||
	    connect(client, (struct sockaddr *)&self, sizeof(self)) < 0 ||
	    write(client, "b", 1) != 1 || read(accept(server, NULL, NULL), &byte, 1) != 1)
		cli_die(EXIT_FAILURE, "the connection failed: %s", g_strerror(errno));
	if (get_namespace(server) == own || get_namespace(client) == own || byte != 'b')
		cli_die(EXIT_FAILURE, "the sockets stayed in the container");
	return 0;
}

static uint16_t find_free_port(void)
{
	struct sockaddr_in address = make_address(INADDR_LOOPBACK, 0);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return 0;
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) });
	close(fd);
	return ntohs(address.sin_port);
}

char *trial_run(bool standalone)
{
	g_autofree char *self = process_find_self(), *launcher = process_find_program("b4ns-run");
	g_autofree char *said = NULL;
	g_autofree char *port =
		g_strdup_printf("--publish=127.0.0.1:%u:%d", find_free_port(), INNER_PORT);
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	const char *const words[] = {
		launcher ? launcher : "b4ns-run",
		port,
		standalone ? "--network=none" : NULL,
		standalone ? "--standalone" : NULL,
		"--",
		self ? self : "b4nsctl",
		"doctor",
		("--" TRIAL_FLAG),
	};
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) argv = NULL;
	int status;

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		if (words[i])
			g_strv_builder_add(builder, words[i]);
	argv = g_strv_builder_end(builder);
	if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, &said, &status,
			  &error))
		return g_strdup(error->message);
	if (status == 0)
		return NULL;
	return g_strdup(*g_strstrip(said) ? g_strdelimit(said, "\n", ' ') : "it did not finish");
}
