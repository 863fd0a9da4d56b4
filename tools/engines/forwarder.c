/*
 * Neither rootlessport nor pasta can be told to drop a port, so we end it and start it again with
 * the rest of its work. No program has run in its network namespace yet.
 */
#include "forwarder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "json.h"
#include "system.h"

enum { EXIT_FD = 3, POLITE_SECONDS = 2, PASTA_SECONDS = 10, KILL_SECONDS = 30 };

/*
 * It removes its folder only once reading the exit pipe ends, and Podman holds the other end. So we
 * have that read fail: the one after our byte finds the pipe non-blocking.
 */
static bool end_rootlessport(const struct network *network, int *exit_pipe)
{
	g_autofree char *running = g_strdup_printf("/proc/%d/fd/%d", network->pid, EXIT_FD);
	auto_fd process = process_open(network->pid), writer = -1;
	int flags;
	bool ended;

	/* It may have ended by itself. */
	if (!network->exit_pipe || (int)system_inode(running) != network->exit_pipe)
		return network->exit_pipe;
	*exit_pipe = (int)syscall(SYS_pidfd_getfd, process, EXIT_FD, 0);
	if (*exit_pipe < 0)
		return false;
	writer = open(running, O_WRONLY | O_CLOEXEC);
	flags = fcntl(*exit_pipe, F_GETFL);
	ended = fcntl(*exit_pipe, F_SETFL, flags | O_NONBLOCK) == 0 && write(writer, "", 1) == 1 &&
		fd_wait(process, POLITE_SECONDS);
	fcntl(*exit_pipe, F_SETFL, flags);
	return ended || (process_signal(process, SIGKILL) && fd_wait(process, KILL_SECONDS));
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

/*
 * AppArmor may let no signal of ours reach pasta. But pasta exits when the file that names its
 * namespace is removed, which is how Podman ends it. So we remove that file, and make it anew.
 */
static bool end_pasta(const struct network *network, GError **error)
{
	auto_fd process = process_open(find_pasta(network)), file = -1;
	auto_fd namespace = open(network->path, O_RDONLY | O_CLOEXEC);
	g_autofree char *source = g_strdup_printf("/proc/self/fd/%d", namespace);
	bool ended;

	if (process < 0 || namespace < 0 ||
	    umount2(network->path, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
		return false;
	ended = unlink(network->path) == 0 && fd_wait(process, PASTA_SECONDS);
	file = open(network->path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
	if (mount(source, network->path, NULL, MS_BIND, NULL) < 0)
		return fail(error, "cannot mount %s again: %s", network->path, g_strerror(errno));
	return ended;
}

/* Returns false, and sets no error, if the forwarder cannot be ended and so goes on as it was. */
static bool restart(struct network *network, const struct job *job, GError **error)
{
	const char *const *command = (const char *const *)job->command;
	auto_fd input = job->input ? system_file_of(job->input) : -1, exit_pipe = -1;

	if (!job->input)
		return end_pasta(network, error) && system_start(command, -1, -1, true, error);
	if (!end_rootlessport(network, &exit_pipe))
		return false;
	if (exit_pipe < 0 || (job == &network->rest && !network->needed))
		return true;
	network->pid = system_start(command, input, exit_pipe, false, error);
	return network->pid;
}

bool forwarder_release(struct network *network, GError **error)
{
	g_autoptr(GError) failure = NULL;

	if (!network->taken && !network->withheld && !restart(network, &network->rest, &failure))
		return !failure || fail(error, "cannot move the ports of -p: %s", failure->message);
	network->taken = true;
	network->withheld = false;
	return network_save(network, error);
}

bool forwarder_settle(struct network *network, GError **error)
{
	g_autoptr(GError) failure = NULL;

	if (!network || !network->withheld)
		return true;
	network->withheld = false;
	network_set_shared(network, false);
	if (restart(network, &network->given, &failure))
		return network_save(network, error);
	return fail(error, "cannot give the ports of -p to Podman's forwarder: %s",
		    failure ? failure->message : "it cannot be ended");
}
