/*
 * Starting the command. "b4ns-run --no-switch" gives it namespaces, a network and a reaper. In
 * there, this program runs once more: it loads the filter, waits for us, and becomes the command.
 */
#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/process.h"

#define LAUNCHER "b4ns-run"
/* Followed by the link's number and the levels of traps. */
#define INSIDE "--inside="

void launch_continue_inside(char **argv)
{
	char *levels;
	int link;

	if (!argv[0] || !argv[1] || !g_str_has_prefix(argv[1], INSIDE) || !argv[2])
		return;
	link = (int)g_ascii_strtoll(argv[1] + strlen(INSIDE), &levels, 10);
	run_greet(link, true, (unsigned int)g_ascii_strtoull(levels, NULL, 10), "");
	run_execute(argv + 2);
}

static G_NORETURN void run_launcher(char **command, const char *network, unsigned int levels,
				    int link)
{
	char *self = process_find_self(), *launcher = process_find_program(LAUNCHER);
	GPtrArray *argv = g_ptr_array_new();

	if (!self)
		cli_die(EXIT_OWN_FAILURE, "cannot find this program: is /proc mounted?");
	g_ptr_array_add(argv, LAUNCHER);
	g_ptr_array_add(argv, "--no-switch");
	g_ptr_array_add(argv, g_strconcat("--network=", network ? network : "auto", NULL));
	g_ptr_array_add(argv, "--");
	g_ptr_array_add(argv, self);
	g_ptr_array_add(argv, g_strdup_printf(INSIDE "%d %u", link, levels));
	do
		g_ptr_array_add(argv, *command);
	while (*command++);
	fcntl(link, F_SETFD, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	execvp(launcher ? launcher : LAUNCHER, (char **)argv->pdata);
	cli_die(EXIT_OWN_FAILURE, "cannot run " LAUNCHER ": %s", g_strerror(errno));
}

void launch_fail_to_trace(int error)
{
	cli_die(EXIT_OWN_FAILURE,
		"cannot trace the command: %s; is it traced already, or does the sysctl "
		"kernel.yama.ptrace_scope forbid it?",
		g_strerror(error));
}

struct launch launch_begin(char **command, const char *network, unsigned int levels,
			   const sigset_t *mask)
{
	struct started greeting;
	struct launch launch;
	int pair[2], status;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ||
	    (launch.launcher = fork()) < 0)
		cli_die(EXIT_OWN_FAILURE, "cannot start a process: %s", g_strerror(errno));
	if (launch.launcher == 0) {
		sigprocmask(SIG_SETMASK, mask, NULL);
		run_launcher(command, network, levels, pair[1]);
	}
	close(pair[1]);
	launch.link = pair[0];
	/* Whoever failed has said why. */
	if (TEMP_FAILURE_RETRY(read(launch.link, &greeting, sizeof(greeting))) <= 0)
		_exit(waitpid(launch.launcher, &status, 0) > 0 && WIFEXITED(status) ?
			      WEXITSTATUS(status) :
			      EXIT_OWN_FAILURE);
	launch.command = greeting.pid;
	launch.notify_fd = process_fetch_fd(greeting.pid, greeting.notify_fd);
	if (launch.notify_fd < 0)
		launch_fail_to_trace(errno);
	return launch;
}

void launch_release(const struct launch *launch)
{
	send(launch->link, "!", 1, MSG_NOSIGNAL);
	close(launch->link);
}
