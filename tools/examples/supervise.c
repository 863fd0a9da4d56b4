/*
 * Runs a command in a new network namespace, and supervises it with libbypass4netns.
 *
 *   cc supervise.c -o supervise $(pkg-config --cflags --libs bypass4netns)
 *   ./supervise curl http://example.org/
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <bypass4netns.h>
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Tells the parent the number of its notify descriptor, then waits for its network. */
static void run(char **command, int link)
{
	int fd;

	if (unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0 || (fd = b4ns_filter_load()) < 0 ||
	    write(link, &fd, sizeof(fd)) < 0 || read(link, &fd, 1) != 1)
		errx(1, "cannot set the container up");
	execvp(command[0], command);
	err(127, "%s", command[0]);
}

static void run_slirp4netns(pid_t container, int ready)
{
	char pid[16];

	snprintf(pid, sizeof(pid), "%d", container);
	dup2(ready, STDIN_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	execlp("slirp4netns", "slirp4netns", "-cr0", "--disable-host-loopback", pid, "tap0", NULL);
	err(127, "slirp4netns");
}

int main(int argc, char **argv)
{
	struct b4ns_context *context;
	struct b4ns_config *config;
	int link[2], fd, status;
	pid_t child, stack;

	if (argc < 2 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) < 0)
		errx(2, "usage: supervise COMMAND...");
	if ((child = fork()) == 0 && close(link[0]) == 0)
		run(argv + 1, link[1]);
	if (close(link[1]) < 0 || read(link[0], &fd, sizeof(fd)) <= 0 || b4ns_context_new(&context))
		errx(1, "cannot start");
	fd = (int)syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, child, 0), fd, 0);
	config = b4ns_config_new(context, NULL);
	if (b4ns_container_attach(context, config, fd, child, 0, NULL) < 0)
		errx(1, "cannot attach");
	if ((stack = fork()) == 0)
		run_slirp4netns(child, link[0]);
	close(link[0]);

	struct pollfd fds[] = { { b4ns_context_get_fd(context), POLLIN, 0 },
				{ (int)syscall(SYS_pidfd_open, child, 0), POLLIN, 0 } };
	while (poll(fds, 2, -1) < 0 || !fds[1].revents)
		b4ns_context_dispatch(context);

	waitpid(child, &status, 0);
	if (stack > 0)
		kill(stack, SIGTERM);
	b4ns_config_unref(config);
	b4ns_context_free(context);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
