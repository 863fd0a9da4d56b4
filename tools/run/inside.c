/* The command and its reaper. The reaper adopts the command's orphans, and ends them at the last.
 */
#include "inside.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/passing.h"
#include "common/process.h"
#include "namespaces.h"

#define LAUNCHER_GONE SIGRTMIN

/* Returns the number in the word. A descriptor that came with it is left in *fd, or -1. */
static unsigned int await_word(int link, int *fd)
{
	g_autoptr(GArray) fds = passing_new_fds();
	char word[16] = "";

	if (passing_receive(link, word, sizeof(word) - 1, fds, 0) <= 0)
		_exit(EXIT_OWN_FAILURE);
	if (fd)
		*fd = passing_take_fd(fds);
	return (unsigned int)g_ascii_strtoull(word, NULL, 10);
}

static bool is_our_child(pid_t pid)
{
	g_autofree char *text = process_read(pid, "stat");
	/* The name comes first, and may hold anything. */
	const char *rest = strrchr(text, ')');

	return rest && g_ascii_strtoll(rest + strlen(") S "), NULL, 10) == getpid();
}

/* A child's id cannot pass to a stranger until we have waited for it. */
static void end_descendants(void)
{
	while (waitpid(-1, NULL, WNOHANG | __WALL) >= 0) {
		g_autoptr(GArray) pids = process_list();
		int killed = 0;

		for (guint i = 0; i < pids->len; i++)
			if (is_our_child(g_array_index(pids, pid_t, i)))
				killed += kill(g_array_index(pids, pid_t, i), SIGKILL) == 0;
		while (killed-- > 0)
			waitpid(-1, NULL, __WALL);
	}
}

static int await_command(pid_t command)
{
	sigset_t wanted;
	int status;
	pid_t ended;

	sigemptyset(&wanted);
	sigaddset(&wanted, SIGCHLD);
	sigaddset(&wanted, LAUNCHER_GONE);
	while (sigwaitinfo(&wanted, NULL) != LAUNCHER_GONE)
		while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
			if (ended == command)
				return run_get_exit_status(status);
	return EXIT_OWN_FAILURE;
}

static G_NORETURN void reap(const struct plan *plan, int link)
{
	sigset_t all, before;
	unsigned int traps;
	int stack, status;
	pid_t command;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	traps = await_word(link, NULL);
	namespaces_enter(plan->stack);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, LAUNCHER_GONE);
	passing_send(link, "made", -1);
	await_word(link, &stack);
	namespaces_finish(plan->stack);

	command = fork();
	if (command < 0)
		cli_die(EXIT_OWN_FAILURE, "cannot start a process: %s", g_strerror(errno));
	if (command == 0) {
		run_greet(link, plan->switching, traps, "; use --no-switch");
		sigprocmask(SIG_SETMASK, &before, NULL);
		run_execute(plan->command);
	}
	close(link);
	status = await_command(command);
	end_descendants();
	if (stack >= 0)
		process_signal(stack, SIGKILL);
	_exit(status);
}

pid_t inside_fork(const struct plan *plan, int *link)
{
	int pair[2];
	pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ? -1 : fork();

	if (pid < 0)
		cli_die(EXIT_OWN_FAILURE, "cannot start a process: %s", g_strerror(errno));
	close(pair[pid == 0 ? 0 : 1]);
	if (pid == 0)
		reap(plan, pair[1]);
	*link = pair[0];
	return pid;
}
