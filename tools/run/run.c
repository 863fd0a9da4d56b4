/* How both b4ns-run and b4ns-trace start a command, and pass signals on to it. */
#include "run.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"

char **run_find_command(char **argv)
{
	argv += g_strcmp0(argv[1], "--") == 0 ? 2 : 1;
	if (!*argv)
		cli_die(EXIT_USAGE, "no command was given; see --help");
	return argv;
}

void run_greet(int link, bool switching, unsigned int traps, const char *advice)
{
	struct started started = { getpid(), switching ? b4ns_filter_load_with(traps) : -1 };
	char word;

	if (switching && started.notify_fd < 0)
		cli_die(EXIT_OWN_FAILURE, "cannot load the seccomp filter: %s",
			started.notify_fd == -EBUSY ?
				g_strconcat("this process has a supervisor already", advice, NULL) :
				g_strerror(-started.notify_fd));
	/* sendmsg may be trapped by now, so the launcher fetches the descriptor. */
	if (write(link, &started, sizeof(started)) < 0 || read(link, &word, 1) != 1)
		_exit(EXIT_OWN_FAILURE);
	if (switching)
		close(started.notify_fd);
	close(link);
}

void run_execute(char **command)
{
	execvp(command[0], command);
	cli_die(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run '%s': %s",
		command[0], g_strerror(errno));
}

int run_get_exit_status(int status)
{
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int run_watch_signals(void)
{
	static const int watched[] = { SIGCHLD, SIGHUP,	 SIGINT,  SIGQUIT,
				       SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < G_N_ELEMENTS(watched); i++)
		sigaddset(&set, watched[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC);
}

/* The terminal's signals reach the command by themselves, but for a hang-up. */
bool run_is_for_command(const struct signalfd_siginfo *signal)
{
	return signal->ssi_code != SI_KERNEL ||
	       (signal->ssi_signo == SIGHUP && getsid(0) == getpid());
}
