/*
 * Neither rootlessport nor pasta can be told to drop a port, so we end it and start it again with
 * the rest of its work. No program has run in its network namespace yet.
 */
#include "forwarder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "json.h"
#include "system.h"

enum { EXIT_FD = 3, POLITE_SECONDS = 2, KILL_SECONDS = 30 };

static bool kill_and_wait(int process)
{
	process_signal(process, SIGKILL);
	return fd_wait(process, KILL_SECONDS);
}

/*
 * It removes its folder only once reading the exit pipe ends, and Podman holds the other end. So we
 * have that read fail: the one after our byte finds the pipe non-blocking.
 */
static bool end_rootlessport(int process, int exit_pipe)
{
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", exit_pipe);
	auto_fd writer = open(path, O_WRONLY | O_CLOEXEC);
	int flags = fcntl(exit_pipe, F_GETFL);
	bool ended = fcntl(exit_pipe, F_SETFL, flags | O_NONBLOCK) == 0 &&
		     write(writer, "", 1) == 1 && fd_wait(process, POLITE_SECONDS);

	fcntl(exit_pipe, F_SETFL, flags);
	return ended || kill_and_wait(process);
}

static bool restart_rootlessport(struct network *network, const struct job *job, GError **error)
{
	g_autofree char *running = g_strdup_printf("/proc/%d/fd/%d", network->pid, EXIT_FD);
	auto_fd process = process_open(network->pid);
	auto_fd input = system_file_of(job->input), exit_pipe = -1;

	/* It has ended. */
	if ((int)system_inode(running) != network->exit_pipe)
		return true;
	exit_pipe = (int)syscall(SYS_pidfd_getfd, process, EXIT_FD, 0);
	if (exit_pipe < 0 || !end_rootlessport(process, exit_pipe))
		return fail(error, "cannot end rootlessport: %s", g_strerror(errno));
	if (job == &network->rest && !network->needed)
		return true;
	network->pid =
		system_start((const char *const *)job->command, input, exit_pipe, false, error);
	return network->pid;
}

/* It has left its parent, so only its arguments tell which one it is. A script may have run it. */
static pid_t find_pasta(const struct network *network)
{
	g_autoptr(GArray) all = system_list_commands("");

	for (guint i = 0; i < all->len; i++) {
		const struct command *one = &g_array_index(all, struct command, i);

		if (g_str_equal(system_find_flag(one->words, "--netns"), network->path))
			return one->pid;
	}
	return 0;
}

static bool restart_pasta(struct network *network, const struct job *job, GError **error)
{
	auto_fd process = process_open(find_pasta(network));

	if (process < 0 || !kill_and_wait(process))
		return fail(error, "cannot end the pasta of %s", network->path);
	return system_start((const char *const *)job->command, -1, -1, true, error);
}

static bool restart(struct network *network, const struct job *job, GError **error)
{
	if ((job->input ? restart_rootlessport : restart_pasta)(network, job, error))
		return true;
	g_prefix_error(error, "cannot move the ports of -p: ");
	return false;
}

bool forwarder_can_release(const struct network *network)
{
	return network->taken || network->withheld ||
	       (network->given.input ? network->exit_pipe : find_pasta(network));
}

bool forwarder_release(struct network *network, GError **error)
{
	if (!network->taken && !network->withheld && !restart(network, &network->rest, error))
		return false;
	network->taken = true;
	network->withheld = false;
	return network_save(network, error);
}

bool forwarder_settle(struct network *network, GError **error)
{
	if (!network || !network->withheld)
		return true;
	network->withheld = false;
	network_set_shared(network, false);
	return restart(network, &network->given, error) && network_save(network, error);
}
