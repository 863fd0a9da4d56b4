/* The signals that a launcher passes on to its command. */
#include "signals.h"

#include <glib.h>
#include <signal.h>
#include <unistd.h>

int signals_watch(void)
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
bool signals_is_for_command(const struct signalfd_siginfo *signal)
{
	return signal->ssi_code != SI_KERNEL ||
	       (signal->ssi_signo == SIGHUP && getsid(0) == getpid());
}
