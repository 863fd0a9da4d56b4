/* Other processes, by pidfd and through /proc. */
#include "common/process.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"

int process_open(pid_t pid)
{
	return (int)syscall(SYS_pidfd_open, pid, 0);
}

int process_fetch_fd(pid_t pid, int fd)
{
	auto_fd process = process_open(pid);

	return process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

static int open_file(pid_t pid, const char *file)
{
	char path[64];

	g_snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	return open(path, O_RDONLY | O_CLOEXEC);
}

int process_open_network(pid_t pid)
{
	return open_file(pid, "net/dev");
}

bool process_signal(int process, int signal)
{
	return syscall(SYS_pidfd_send_signal, process, signal, NULL, 0) == 0;
}

static GString *read_file(pid_t pid, const char *file)
{
	auto_fd fd = open_file(pid, file);
	GString *text = g_string_new(NULL);

	return fd_read_all(fd, text, SIZE_MAX) ? text : g_string_truncate(text, 0);
}

char *process_read(pid_t pid, const char *file)
{
	return g_string_free(read_file(pid, file), FALSE);
}

GStrv process_read_words(pid_t pid, const char *file)
{
	g_autoptr(GString) text = read_file(pid, file);
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();

	for (gsize at = 0; at < text->len; at += strlen(text->str + at) + 1)
		g_strv_builder_add(words, text->str + at);
	return g_strv_builder_end(words);
}

GArray *process_list(void)
{
	g_autoptr(GDir) listing = g_dir_open("/proc", 0, NULL);
	GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
	const char *name;

	while (listing && (name = g_dir_read_name(listing))) {
		pid_t pid = (pid_t)g_ascii_strtoll(name, NULL, 10);

		if (pid > 0)
			g_array_append_val(pids, pid);
	}
	return pids;
}

char *process_find_self(void)
{
	return g_file_read_link("/proc/self/exe", NULL);
}

char *process_find_program(const char *name)
{
	g_autofree char *self = process_find_self();
	g_autofree char *folder = g_path_get_dirname(self ? self : "/");
	g_autofree char *beside = g_build_filename(folder, name, NULL);
	char *found = g_find_program_in_path(beside);

	return found ? found : g_find_program_in_path(name);
}
