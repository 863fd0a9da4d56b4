/* A runtime in a PID namespace of its own, as on a Kubernetes node, has its own process numbers. */
#include "pid.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/nsfs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The inode of the process's namespace, or of an ancestor of that; 0 if it cannot be had. */
static ino_t find_namespace(const char *process, guint levels_up)
{
	g_autofree char *path = g_strdup_printf("/proc/%s/ns/pid", process);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status = { 0 };

	for (; fd >= 0 && levels_up; levels_up--) {
		int parent = ioctl(fd, NS_GET_PARENT);

		close(fd);
		fd = parent;
	}
	if (fd >= 0) {
		fstat(fd, &status);
		close(fd);
	}
	return status.st_ino;
}

/* The line has the process's number in each namespace, from ours down to its own. */
static bool has_number(const char *process, ino_t namespace, pid_t pid)
{
	static const char field[] = "\nNSpid:\t";
	g_autofree char *path = g_strdup_printf("/proc/%s/status", process), *text = NULL;
	char *line = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, field) : NULL;
	g_auto(GStrv) numbers = NULL;

	if (!line)
		return false;
	line += strlen(field);
	line[strcspn(line, "\n")] = '\0';
	numbers = g_strsplit(line, "\t", -1);
	for (guint i = 0, count = g_strv_length(numbers); i < count; i++)
		if (strtol(numbers[i], NULL, 10) == pid &&
		    find_namespace(process, count - 1 - i) == namespace)
			return true;
	return false;
}

pid_t pid_translate(ino_t namespace, pid_t pid)
{
	g_autoptr(GPtrArray) processes = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GDir) folder = NULL;

	if (namespace == find_namespace("self", 0))
		return pid;
	folder = g_dir_open("/proc", 0, NULL);
	for (const char *name; folder && (name = g_dir_read_name(folder));)
		if (g_ascii_isdigit(*name))
			g_ptr_array_add(processes, g_strdup(name));
	/* It has just been started, so it is likely to be among the last. */
	for (guint i = processes->len; i-- > 0;)
		if (has_number(processes->pdata[i], namespace, pid))
			return (pid_t)strtol(processes->pdata[i], NULL, 10);
	return 0;
}
