#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/signalfd.h>

/* As with env(1) and the container engines, so that they differ from the command's own. */
enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

enum stack { STACK_NONE, STACK_SLIRP4NETNS, STACK_PASTA };

/* Where each stack answers DNS for the host's resolver. */
#define SLIRP4NETNS_DNS "10.0.2.3"
#define PASTA_DNS "169.254.1.1"

struct plan {
	char **command;
	enum stack stack;
	bool switching;
};

/* What the command says once it is under its filter. */
struct started {
	pid_t pid;
	int notify_fd; /* by its own numbering */
};

/* The words that follow the flags. Exits if there are none. */
char **run_find_command(char **argv);
/*
 * Loads a filter if switching, sends a struct started, and closes the link once that is answered.
 * Exits on failure, and adds the advice if that is because the process has a supervisor.
 */
void run_greet(int link, bool switching, unsigned int traps, const char *advice);
G_NORETURN void run_execute(char **command);
/* What a shell makes of a status from waitpid(). */
int run_get_exit_status(int status);

/* Blocks SIGCHLD and the signals that a launcher passes on, and returns a signalfd for them. */
int run_watch_signals(void);
/* Whether this one, which is not SIGCHLD, has yet to reach the command. */
bool run_is_for_command(const struct signalfd_siginfo *signal);
