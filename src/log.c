/* The log's lines about a container. They have its name, and nerdctl wants them in a file too. */
#include "log.h"

#include <fcntl.h>
#include <pthread.h>

#include "common/cli.h"
#include "common/fd.h"

struct copy {
	const void *owner;
	const struct b4ns_container *container;
	char *name, *path;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GSList *copies;

int log_open_copy(const char *path)
{
	return open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
}

char *log_find_name(const struct b4ns_container *container)
{
	char *name = NULL;

	pthread_mutex_lock(&lock);
	for (const GSList *item = copies; item && !name; item = item->next) {
		const struct copy *copy = item->data;

		name = copy->container == container && *copy->name ? g_strdup(copy->name) : NULL;
	}
	pthread_mutex_unlock(&lock);
	return name;
}

void log_for_container(struct b4ns_container *container, enum b4ns_log_level level,
		       const char *message, G_GNUC_UNUSED void *unused)
{
	g_autofree char *name = log_find_name(container);

	cli_say(level, "%.64s%s%s", name ? name : "", name ? " " : "", message);
	pthread_mutex_lock(&lock);
	for (const GSList *item = copies; item; item = item->next) {
		const struct copy *copy = item->data;
		auto_fd fd = copy->container == container && *copy->path ?
				     log_open_copy(copy->path) :
				     -1;

		if (fd >= 0)
			cli_log_with_time(fd, level, message);
	}
	pthread_mutex_unlock(&lock);
}

static void free_copy(void *data)
{
	struct copy *copy = data;

	g_free(copy->name);
	g_free(copy->path);
	g_free(copy);
}

void log_follow(const void *owner, const struct b4ns_container *container, const char *name,
		const char *path)
{
	pthread_mutex_lock(&lock);
	for (const GSList *item = copies; item; item = item->next) {
		struct copy *copy = item->data;

		if (copy->owner == owner) {
			copies = g_slist_remove(copies, copy);
			free_copy(copy);
			break;
		}
	}
	if (container)
		copies = g_slist_append(copies,
					g_memdup2(&(struct copy){ owner, container, g_strdup(name),
								  g_strdup(path) },
						  sizeof(struct copy)));
	pthread_mutex_unlock(&lock);
}

void log_reset(void)
{
	g_clear_slist(&copies, free_copy);
}
