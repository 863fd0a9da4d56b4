/*
 * Starts the daemon if need be. systemd is asked first: a daemon that we start stays in our cgroup
 * and our user namespace. From Podman's it cannot reach Docker's containers, nor Podman's own after
 * "podman system migrate", so a marker says which namespace such a daemon is in.
 */
#include "launch.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/client.h"
#include "common/passing.h"
#include "system.h"

#define OWN_NAMESPACE "/proc/self/ns/user"
#define PREFIX "bypass4netns: "

enum { STOP_SECONDS = 30 };

char *launch_get_listener(GError **error)
{
	char *listener = cli_socket_of("bypass4netns");

	if (!listener)
		fail(error,
		     "XDG_RUNTIME_DIR is not set, so there is no place for the daemon's socket");
	return listener;
}

/* The process that made the socket; 0 if it is out of our sight, and -1 if nothing listens. */
static pid_t find_listener(const char *listener)
{
	auto_fd fd = passing_connect(listener, SOCK_STREAM);

	/* A full backlog means a daemon that is silent, which the first request will report. */
	if (fd < 0)
		return fd == -EAGAIN ? 0 : -1;
	return passing_get_peer(fd).pid;
}

static char *describe(pid_t pid)
{
	return g_strdup_printf("%d %" G_GUINT64_FORMAT "\n", pid, system_inode(OWN_NAMESPACE));
}

static bool is_elsewhere(int marker, pid_t pid)
{
	g_autofree char *text = system_reread(marker), *here = describe(pid);

	return strncmp(text, here, strcspn(here, " ") + 1) == 0 && !g_str_equal(text, here);
}

static bool has_systemd(void)
{
	g_autofree char *manager =
		g_build_filename(g_get_user_runtime_dir(), "systemd/private", NULL);

	return g_file_test(manager, G_FILE_TEST_EXISTS);
}

bool launch_check(GError **error)
{
	g_autofree char *listener = launch_get_listener(error);
	auto_fd marker = system_lock("daemon", false);
	pid_t pid = listener ? find_listener(listener) : -1;

	return listener && ((pid >= 0 && !is_elsewhere(marker, pid)) || has_systemd() ||
			    fail(error, "no daemon is running that can reach its containers"));
}

bool launch_check_hook(const char *hook, GError **error)
{
	if (!hook || !g_file_test(hook, G_FILE_TEST_IS_EXECUTABLE))
		return fail(error, "b4ns-hook is no longer where the set-up found it");
	return launch_check(error);
}

/* The next daemon takes over its containers. */
static bool stop(const char *listener, GError **error)
{
	g_autoptr(JsonObject) status = client_request(listener, "GET", "/v1/status", NULL, error);
	auto_fd process = -1;

	if (!status || json_get_flag(status, "stopped"))
		return status;
	process = process_open((pid_t)json_get_number(status, "pid"));
	return (process_signal(process, SIGTERM) && fd_wait(process, STOP_SECONDS)) ||
	       fail(error, "the daemon is in another user namespace, and does not stop");
}

static bool is_stopped(const char *listener, pid_t maker)
{
	auto_fd process = process_open(maker);
	g_autoptr(JsonObject) status = NULL;

	if (maker && (process < 0 || fd_wait(process, 0)))
		status = client_request(listener, "GET", "/v1/status", NULL, NULL);
	return json_get_flag(status, "stopped");
}

static bool ask_systemd(const char *listener)
{
	return has_systemd() &&
	       system_run(PATH("systemctl", "--user", "start", "bypass4netns.socket"), NULL,
			  NULL) >= 0 &&
	       find_listener(listener) >= 0;
}

static bool start(const char *listener, int marker, GError **error)
{
	g_autofree char *program = system_find_program("bypass4netns", error), *mark = NULL;
	g_autofree char *log =
		g_strconcat("--log-file=", g_get_user_runtime_dir(), "/bypass4netns.log", NULL);
	const char *argv[] = { program, program, "--ready-fd=4", "--keep-going", log, NULL };
	pid_t pid;

	if (!program || !system_start(argv, -1, -1, false, error))
		return false;
	/* Only an engine's namespace makes us root. */
	pid = find_listener(listener);
	mark = geteuid() == 0 ? describe(pid) : g_strdup_printf("%d\n", pid);
	system_rewrite(marker, mark);
	return true;
}

bool launch_daemon(const char *listener, bool may_start, GError **error)
{
	auto_fd marker = system_lock("daemon", true);
	pid_t pid = find_listener(listener);

	if (pid >= 0 && !is_elsewhere(marker, pid)) {
		/* A new daemon takes over from the fallback worker, which serves well enough if
		 * not. */
		if (may_start && is_stopped(listener, pid))
			start(listener, marker, NULL);
		return true;
	}
	if (pid >= 0 && !may_start)
		return fail_with(error, ENOTCONN,
				 "Podman has started the daemon, and from there it cannot "
				 "reach this container");
	if (pid >= 0 && !stop(listener, error))
		return false;
	if (ask_systemd(listener))
		return true;
	return may_start ? start(listener, marker, error) :
			   fail_with(error, ENOTCONN, "no daemon is listening on %s", listener);
}

bool launch_check_config(GError **error)
{
	g_autofree char *program = process_find_program("bypass4netns"), *said = NULL;
	int status = program ? system_run(PATH(program, "--check"), NULL, &said) : 0;

	if (!WIFEXITED(status) || WEXITSTATUS(status) != EXIT_USAGE)
		return true;
	g_strchomp(said);
	return fail(error, "%s", said + (g_str_has_prefix(said, PREFIX) ? strlen(PREFIX) : 0));
}

void launch_note_rules(bool has_rules)
{
	auto_fd note = system_lock("rules", true);

	system_rewrite(note, has_rules ? "true" : "false");
}

bool launch_may_have_rules(GError **mistake)
{
	g_autofree char *path =
		g_build_filename(g_get_user_config_dir(), "bypass4netns/bypass4netns.conf", NULL);
	g_autofree char *listener = launch_get_listener(NULL), *place = system_place("rules");
	g_autofree char *settings = NULL, *note = NULL;

	if (!launch_check_config(mistake) ||
	    (g_file_get_contents(path, &settings, NULL, NULL) &&
	     g_regex_match_simple("^[^#\\r\\n]*(deny|service|redirect)", settings,
				  G_REGEX_MULTILINE | G_REGEX_RAW | G_REGEX_CASELESS, 0)))
		return true;
	/* Its flags may have rules too, so a daemon that has never answered is taken to have some.
	 */
	if (place && g_file_get_contents(place, &note, NULL, NULL))
		return !g_str_equal(note, "false");
	return listener && find_listener(listener) >= 0;
}

/* A daemon that the user started may have other work. */
static bool was_started_for_engines(pid_t pid)
{
	auto_fd marker = system_lock("daemon", false);
	g_autofree char *mark = system_reread(marker), *owner = process_read(pid, "comm");

	return g_ascii_strtoll(mark, NULL, 10) == pid || g_str_equal(owner, "systemd\n");
}

bool launch_set_wanted(bool wanted)
{
	g_autofree char *listener = launch_get_listener(NULL);
	pid_t pid = listener ? find_listener(listener) : -1;
	g_autoptr(JsonObject) answer = NULL;

	if (pid > 0 && was_started_for_engines(pid))
		answer = client_request(listener, wanted ? "DELETE" : "PUT", "/v1/exit-when-idle",
					NULL, NULL);
	return answer != NULL;
}
