/* Files and processes, as the hook and the set-up both need them. */
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fail.h"

enum { START_SECONDS = 60 };

char *system_reread(int fd)
{
	GString *text = g_string_new(NULL);

	lseek(fd, 0, SEEK_SET);
	fd_read_all(fd, text, SIZE_MAX);
	return g_string_free(text, FALSE);
}

bool system_rewrite(int fd, const char *text)
{
	ssize_t length = (ssize_t)strlen(text);

	return pwrite(fd, text, (size_t)length, 0) == length && ftruncate(fd, length) == 0;
}

int system_file_of(const char *text)
{
	int fd = memfd_create("text", MFD_CLOEXEC);

	if (fd >= 0 && !system_rewrite(fd, text))
		fd_close(&fd);
	return fd;
}

char *system_find_program(const char *name, GError **error)
{
	char *found = process_find_program(name);

	if (!found)
		fail(error, "%s is neither beside this program nor on PATH", name);
	return found;
}

const char *system_place_config(const char *folder, const char *name)
{
	g_autofree char *path = g_build_filename(g_get_user_config_dir(), folder, name, NULL);

	return g_intern_string(path);
}

char *system_place(const char *name)
{
	const char *root = g_getenv("XDG_RUNTIME_DIR");

	return root && *root ? g_build_filename(root, "bypass4netns-engines", name, NULL) : NULL;
}

int system_lock(const char *name, bool create)
{
	g_autofree char *folder = system_place(""), *path = system_place(name);
	int fd;

	if (!path)
		return -1;
	if (create)
		mkdir(folder, 0700);
	fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | (create ? O_CREAT : 0), 0600);
	if (fd >= 0 && flock(fd, LOCK_EX) < 0)
		fd_close(&fd);
	return fd;
}

static void clear_command(void *command)
{
	g_strfreev(((struct command *)command)->words);
}

GArray *system_list_commands(const char *name)
{
	GArray *commands = g_array_new(FALSE, FALSE, sizeof(struct command));
	g_autoptr(GArray) pids = process_list();

	g_array_set_clear_func(commands, clear_command);
	for (guint i = 0; i < pids->len; i++) {
		pid_t pid = g_array_index(pids, pid_t, i);
		struct command command = { pid, process_read_words(pid, "cmdline") };

		if (*command.words && g_str_has_suffix(*command.words, name))
			g_array_append_val(commands, command);
		else
			clear_command(&command);
	}
	return commands;
}

void system_add_words(GStrvBuilder *builder, const char *const *words)
{
	for (; *words; words++)
		g_strv_builder_add(builder, *words);
}

const char *system_find_flag(GStrv words, const char *flag)
{
	for (; *words; words++)
		if (g_str_equal(*words, flag) && words[1])
			return words[1];
	return "";
}

guint64 system_inode(const char *path)
{
	struct stat status;

	return path && stat(path, &status) == 0 ? status.st_ino : 0;
}

int system_run(const char *const *argv, char **output, char **errors)
{
	int status = -1;

	g_spawn_sync(NULL, (char **)argv, NULL,
		     G_SPAWN_SEARCH_PATH | (output ? 0 : G_SPAWN_STDOUT_TO_DEV_NULL) |
			     (errors ? 0 : G_SPAWN_STDERR_TO_DEV_NULL),
		     NULL, NULL, output, errors, &status, NULL);
	return status;
}

static void leave_session(G_GNUC_UNUSED void *data)
{
	setsid();
}

static bool is_ready(GPid pid, int ready, bool forks)
{
	int status;
	char byte;

	if (forks)
		return waitpid(pid, &status, 0) == pid && status == 0;
	return fd_wait(ready, START_SECONDS) && read(ready, &byte, 1) == 1;
}

/* Its output goes to a file, since an engine waits until its pipes from us are closed. */
pid_t system_start(const char *const *argv, int input, int third, bool forks, GError **error)
{
	g_autofree char *printed = NULL;
	int ends[2] = { -1, -1 };
	auto_fd output = system_file_of(""), ours = pipe2(ends, O_CLOEXEC) == 0 ? ends[0] : -1;
	auto_fd theirs = ends[1];
	int sources[2], targets[2];
	size_t count = 0;
	GPid pid;

	if (output < 0 || ours < 0)
		return fail(error, "cannot start %s: %s", argv[0], g_strerror(errno));
	if (third >= 0) {
		sources[count] = third;
		targets[count++] = 3;
	}
	if (!forks) {
		sources[count] = theirs;
		targets[count++] = 4;
	}
	if (!g_spawn_async_with_pipes_and_fds(
		    "/", argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_FILE_AND_ARGV_ZERO,
		    leave_session, NULL, input, output, output, sources, targets, count, &pid, NULL,
		    NULL, NULL, error))
		return false;
	fd_close(&theirs);
	if (is_ready(pid, ours, forks))
		return pid;
	printed = system_reread(output);
	return fail(error, "%s did not start: %s", argv[0],
		    g_strdelimit(g_strstrip(printed), "\n", ' '));
}
