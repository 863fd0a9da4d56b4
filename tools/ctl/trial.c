/*
 * The doctor's real container. In it, this program makes a blocking connection to an address of the
 * host's own, and serves a port that is published on the host's loopback. So no packet leaves the
 * machine, switched or not. The image holds this program and its libraries, and is made here.
 */
#include "trial.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <link.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "json.h"
#include "podman-info.h"
#include "running.h"
#include "system.h"

#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif

#define SWITCHED "switched\n"
/* By default pasta gives a container the host's address, which would then be the container's own.
 */
#define PASTA_NETWORK "--network=pasta:-a,10.0.2.100,-n,24,-g,10.0.2.2"

enum { INNER_PORT = 5000, PATIENCE_SECONDS = 60, RETRY_US = 20 * 1000 };

static struct sockaddr_in make_address(in_addr_t ip, uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { ip } };
}

static uint64_t get_namespace(int fd)
{
	uint64_t cookie = 0;

	getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){ sizeof(cookie) });
	return cookie;
}

/* Returns the socket, or -1. A port of 0 becomes the one that the kernel has chosen. */
static int open_listener(struct sockaddr_in *address)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (bind(fd, (struct sockaddr *)address, sizeof(*address)) < 0 || listen(fd, 1) < 0 ||
	    getsockname(fd, (struct sockaddr *)address, &(socklen_t){ sizeof(*address) }) < 0)
		fd_close(&fd);
	return fd;
}

/* It tells each client the result, until one answers. A forwarder may bring one that has left. */
int trial_run_inside(const char *target)
{
	g_auto(GStrv) parts = g_strsplit(target, ":", 2);
	struct sockaddr_in any = make_address(INADDR_ANY, INNER_PORT), host;
	int out = socket(AF_INET, SOCK_STREAM, 0), server;
	uint64_t own = get_namespace(out);
	g_autofree char *problem = NULL;
	char byte;

	if (g_strv_length(parts) != 2)
		cli_die(EXIT_USAGE, "bad --" TRIAL_FLAG " '%s': expected IP:PORT", target);
	host = make_address(inet_addr(parts[0]), (uint16_t)strtol(parts[1], NULL, 10));
	/* Process 1 of a container ignores a signal that has no handler. */
	signal(SIGALRM, _exit);
	alarm(PATIENCE_SECONDS);
	if (host.sin_port && connect(out, (struct sockaddr *)&host, sizeof(host)) < 0)
		problem = g_strdup_printf("a connection to %s failed: %s\n", target,
					  g_strerror(errno));
	else if (host.sin_port && get_namespace(out) == own)
		problem = g_strdup("a connection stayed in the container\n");
	signal(SIGPIPE, SIG_IGN);
	for (server = open_listener(&any);;) {
		auto_fd client = accept(server, NULL, NULL);
		const char *inbound;

		if (client < 0)
			cli_die(EXIT_FAILURE, "cannot accept a client: %s", g_strerror(errno));
		inbound = get_namespace(client) == own ?
				  "the published port's client was not switched\n" :
				  SWITCHED;
		dprintf(client, "%s", problem ? problem : inbound);
		if (read(client, &byte, 1) == 1)
			return EXIT_SUCCESS;
	}
}

static in_addr_t find_host_address(void)
{
	struct ifaddrs *all = NULL;
	in_addr_t found = 0;

	getifaddrs(&all);
	for (const struct ifaddrs *one = all; one && !found; one = one->ifa_next)
		if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET &&
		    (one->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
			found = ((const struct sockaddr_in *)(void *)one->ifa_addr)
					->sin_addr.s_addr;
	freeifaddrs(all);
	return found;
}

/* Starts a command, whose output goes to a file. Returns its pid, or 0. */
static GPid start(GStrvBuilder *command, int output)
{
	g_auto(GStrv) argv = g_strv_builder_end(command);
	g_autoptr(GError) error = NULL;
	GPid pid = 0;

	if (!g_spawn_async_with_fds("/", argv, NULL,
				    G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL,
				    &pid, -1, output, output, &error))
		dprintf(output, "%s\n", error->message);
	return pid;
}

static bool run(GStrvBuilder *command, int output)
{
	GPid pid = start(command, output);
	int status;

	return pid && waitpid(pid, &status, 0) == pid && status == 0;
}

static char *read_output(int output)
{
	return g_strdelimit(g_strstrip(system_reread(output)), "\n", ' ');
}

struct image {
	GStrvBuilder *tar;
	GString *search_path;
};

static int add_library(struct dl_phdr_info *info, G_GNUC_UNUSED size_t size, void *data)
{
	struct image *image = data;
	g_autofree char *path = g_canonicalize_filename(info->dlpi_name, "/");
	g_autofree char *folder = g_path_get_dirname(path);

	if (g_path_is_absolute(info->dlpi_name)) {
		g_strv_builder_add(image->tar, path + 1);
		g_string_append_printf(image->search_path, "%s:", folder);
	}
	return 0;
}

/* Adds to the command of a container, from "run" to the image. */
static bool make_image(const char *engine, const char *name, const char *self,
		       GStrvBuilder *command, int output)
{
	g_autofree char *archive = g_build_filename(g_get_user_runtime_dir(), name, NULL);
	g_autoptr(GStrvBuilder) tar = g_strv_builder_new(), import = running_begin_command(engine);
	g_autoptr(GString) variable = g_string_new("--env=LD_LIBRARY_PATH=");
	g_autofree char *opt_in = running_get_opt_in(engine);
	g_autoptr(JsonObject) info =
		g_str_equal(engine, "podman") ? podman_info_ask(NULL, false, NULL) : NULL;
	bool made;

	system_add_words(
		tar, PATH("tar", "--create", "--dereference", "--file", archive, "--", self + 1));
	dl_iterate_phdr(add_library, &(struct image){ tar, variable });
	system_add_words(import, PATH("import", archive, name));
	made = run(tar, output) && run(import, output);
	unlink(archive);
	system_add_words(command, PATH("run", "--rm", "--pull=never", "--name", name, opt_in,
				       variable->str));
	if (!g_strcmp0(json_find_string(info, PATH("host", "rootlessNetworkCmd")), "pasta"))
		g_strv_builder_add(command, PASTA_NETWORK);
	return made && system_rewrite(output, "") && lseek(output, 0, SEEK_SET) == 0;
}

/* A forwarder may accept a client before anything listens, so we call until we hear something. */
static int call(const struct sockaddr_in *port, GPid container, char *answer, size_t size)
{
	auto_fd process = process_open(container);
	gint64 deadline = g_get_monotonic_time() + (gint64)PATIENCE_SECONDS * G_USEC_PER_SEC;

	for (; container && !fd_wait(process, 0) && g_get_monotonic_time() < deadline;
	     g_usleep(RETRY_US)) {
		int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

		if (connect(fd, (const struct sockaddr *)port, sizeof(*port)) == 0 &&
		    fd_wait(fd, PATIENCE_SECONDS) && read(fd, answer, size - 1) > 0)
			return fd;
		fd_close(&fd);
	}
	if (container)
		process_signal(process, SIGTERM);
	return -1;
}

/* What status has to say against the container. */
static char *ask_status(const char *self, const char *name)
{
	g_autoptr(GRegex) lines =
		g_regex_new("^  (?:unswitched|slow path|blocked) +(.*(?:\n {14}.*)?)",
			    G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
	g_autofree char *text = NULL;
	g_autoptr(GMatchInfo) match = NULL;
	GString *found = g_string_new(NULL);

	system_run(PATH(self, "status", name), &text, NULL);
	for (g_regex_match(lines, text ? text : "", 0, &match); g_match_info_matches(match);
	     g_match_info_next(match, NULL)) {
		g_autofree char *line = g_match_info_fetch(match, 1);

		g_string_append_printf(found, "; %s", line);
	}
	g_string_replace(found, "\n             ", ";", 0);
	return g_string_free(found, FALSE);
}

static char *judge(const struct trial *trial, const char *self, const char *name,
		   const struct sockaddr_in *port, GPid container, int output)
{
	char answer[256] = "";
	int client = call(port, container, answer, sizeof(answer));
	bool is_switched = g_str_equal(answer, SWITCHED);
	g_autofree char *said = NULL, *why = client >= 0 && !is_switched && trial->engine ?
						     ask_status(self, name) :
						     NULL;

	send(client, "", 1, MSG_NOSIGNAL);
	fd_close(&client);
	if (container)
		waitpid(container, NULL, 0);
	if (*answer)
		return is_switched ? NULL : g_strconcat(g_strchomp(answer), why, NULL);
	said = read_output(output);
	return g_strconcat("the container did not answer on its port", *said ? ": " : "", said,
			   NULL);
}

char *trial_run(struct trial *trial)
{
	struct sockaddr_in host = make_address(trial->connects ? find_host_address() : 0, 0);
	struct sockaddr_in port = make_address(htonl(INADDR_LOOPBACK), 0);
	auto_fd server = host.sin_addr.s_addr ? open_listener(&host) : -1,
		output = system_file_of("");
	g_autofree char *self = process_find_self(), *launcher = process_find_program("b4ns-run");
	g_autofree char *name = g_strdup_printf("bypass4netns-trial-%d", getpid());
	g_autofree char *inside = g_strdup_printf("--" TRIAL_FLAG "=%s:%u",
						  inet_ntoa(host.sin_addr), ntohs(host.sin_port));
	g_autoptr(GStrvBuilder) command =
		trial->engine ? running_begin_command(trial->engine) : g_strv_builder_new();
	g_autoptr(GStrvBuilder) removal =
		trial->engine ? running_begin_command(trial->engine) : NULL;
	g_autofree char *publish = NULL;
	char *problem;

	if (!self)
		return g_strdup("cannot find this program's file");
	trial->connects = server >= 0;
	close(open_listener(&port));
	publish = g_strdup_printf("--publish=127.0.0.1:%u:%d", ntohs(port.sin_port), INNER_PORT);
	if (!trial->engine)
		system_add_words(command, PATH(launcher ? launcher : "b4ns-run",
					       trial->standalone ? "--standalone" :
								   "--network=slirp4netns"));
	else if (!make_image(trial->engine, name, self, command, output))
		return read_output(output);
	system_add_words(command,
			 PATH(publish, trial->engine ? name : "--", self, "doctor", inside));
	problem = judge(trial, self, name, &port, start(command, output), output);
	if (removal) {
		system_add_words(removal, PATH("rmi", "--force", name));
		run(removal, output);
	}
	return problem;
}
