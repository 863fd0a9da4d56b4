/*
 * Starting the command. "b4ns-run --no-switch" gives it namespaces, a network and a reaper. In
 * there, this program runs once more: it loads the filter, hands that out, and becomes the command.
 */
#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/passing.h"

#define LAUNCHER "b4ns-run"
#define INSIDE "--inside-with-link="

void launch_continue_inside(char **argv)
{
	char pid[16], word;
	int link, notify_fd;

	if (!argv[0] || !argv[1] || !g_str_has_prefix(argv[1], INSIDE) || !argv[2])
		return;
	link = (int)g_ascii_strtoll(argv[1] + strlen(INSIDE), NULL, 10);
	notify_fd = b4ns_filter_load();
	if (notify_fd < 0)
		cli_die(EXIT_OWN_FAILURE, "cannot load the seccomp filter: %s",
			notify_fd == -EBUSY ? "this process has a supervisor already" :
					      g_strerror(-notify_fd));
	g_snprintf(pid, sizeof(pid), "%d", getpid());
	if (passing_send(link, pid, notify_fd) < 0 || read(link, &word, 1) != 1)
		_exit(EXIT_OWN_FAILURE);
	close(notify_fd);
	close(link);
	execvp(argv[2], argv + 2);
	cli_die(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run '%s': %s", argv[2],
		g_strerror(errno));
}

static G_NORETURN void run_launcher(char **command, const char *network, int link)
{
	char *self = g_file_read_link("/proc/self/exe", NULL);
	GPtrArray *argv = g_ptr_array_new();

	if (!self)
		cli_die(EXIT_OWN_FAILURE, "cannot find this program: is /proc mounted?");
	g_ptr_array_add(argv, LAUNCHER);
	g_ptr_array_add(argv, "--no-switch");
	g_ptr_array_add(argv, g_strconcat("--network=", network ? network : "auto", NULL));
	g_ptr_array_add(argv, "--");
	g_ptr_array_add(argv, self);
	g_ptr_array_add(argv, g_strdup_printf(INSIDE "%d", link));
	do
		g_ptr_array_add(argv, *command);
	while (*command++);
	fcntl(link, F_SETFD, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	execv(g_build_filename(g_path_get_dirname(self), LAUNCHER, NULL), (char **)argv->pdata);
	execvp(LAUNCHER, (char **)argv->pdata);
	cli_die(EXIT_OWN_FAILURE, "cannot run " LAUNCHER ": %s", g_strerror(errno));
}

struct launch launch_begin(char **command, const char *network, const sigset_t *mask)
{
	g_autoptr(GArray) fds = passing_new_fds();
	struct launch launch;
	char pid[16] = "";
	int pair[2], status;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ||
	    (launch.launcher = fork()) < 0)
		cli_die(EXIT_OWN_FAILURE, "cannot start a process: %s", g_strerror(errno));
	if (launch.launcher == 0) {
		sigprocmask(SIG_SETMASK, mask, NULL);
		run_launcher(command, network, pair[1]);
	}
	close(pair[1]);
	launch.link = pair[0];
	/* Whoever failed has said why. */
	if (passing_receive(launch.link, pid, sizeof(pid) - 1, fds, 0) <= 0)
		_exit(waitpid(launch.launcher, &status, 0) > 0 && WIFEXITED(status) ?
			      WEXITSTATUS(status) :
			      EXIT_OWN_FAILURE);
	launch.command = (pid_t)g_ascii_strtoll(pid, NULL, 10);
	launch.notify_fd = passing_take_fd(fds);
	return launch;
}

void launch_release(const struct launch *launch)
{
	passing_send(launch->link, "!", -1);
	close(launch->link);
}
