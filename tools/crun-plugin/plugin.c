/*
 * A seccomp plugin that makes "crun run" its container's supervisor.
 *
 * crun receives each call, and it is handled there and then, on crun's thread. But crun has no way
 * to watch a plugin's descriptor, so a thread of ours does what comes later: it finishes held
 * calls, relays connections and follows the routes.
 */
#include "crun.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "bypass4netns-oci.h"
#include "common/cli.h"
#include "json.h"

enum { LOW_NUMBERS = 64 };

struct plugin {
	char *id;
	GMutex lock; /* for the next three */
	struct b4ns_context *context;
	struct b4ns_config *config;
	struct b4ns_container *container;
	pthread_t thread;
	int stop; /* an eventfd, for as long as the thread runs */
};

/* "crun exec" loads a plugin of its own, with "." for the bundle. */
static bool is_exec(const struct plugin_facts *facts)
{
	return !facts->bundle || !g_path_is_absolute(facts->bundle);
}

/* An exec leaves the ports to "crun run", but can get at their sockets, so it must be as strict. */
static bool is_not_for_exec(struct b4ns_config *config, const char *key, const char *value)
{
	if (g_str_equal(key, "strict"))
		return g_ascii_strcasecmp(value, "auto") == 0;
	if (!g_str_equal(key, "publish"))
		return false;
	b4ns_config_set_strict(config, B4NS_STRICT_ALWAYS);
	return true;
}

static int apply(struct b4ns_config *config, const char *const *pair,
		 const struct plugin_facts *facts)
{
	int result = 0;

	for (; *pair && result >= 0; pair += 2)
		if (!is_exec(facts) || !is_not_for_exec(config, pair[0], pair[1]))
			result = b4ns_config_set(config, pair[0], pair[1]);
	if (result < 0)
		cli_say(B4NS_LOG_ERROR, "%s: %s", facts->id, b4ns_config_get_error(config));
	return result;
}

/* Reads the settings as the daemon would. On failure, says why and returns a negative errno. */
static int configure(struct b4ns_config *config, const struct plugin_facts *facts)
{
	g_autofree char *text = NULL, *problem = NULL;
	struct b4ns_oci_settings *settings;
	g_autoptr(GError) error = NULL;
	gsize length;
	int result;

	if (!g_file_get_contents(facts->config_file, &text, &length, &error)) {
		cli_say(B4NS_LOG_ERROR, "%s", error->message);
		return -EIO;
	}
	settings = b4ns_oci_settings_new();
	result = b4ns_oci_settings_add_config(settings, text, length, &problem);
	if (result < 0)
		cli_say(B4NS_LOG_ERROR, "%s: %s", facts->id, problem);
	else
		result = apply(config, b4ns_oci_settings_list(settings), facts);
	b4ns_oci_settings_free(settings);
	return result;
}

/*
 * When a plugin fails to start, crun exits, and without a cgroup it leaves the container running.
 * The process is crun's child, and has not been waited for, so the id is still its own.
 */
static void end_container(const struct plugin_facts *facts)
{
	g_autofree char *path = NULL, *text = NULL;
	gsize length;
	g_autoptr(JsonObject) status = NULL;
	pid_t pid;

	if (is_exec(facts) || !facts->state_folder)
		return;
	path = g_build_filename(facts->state_folder, "status", NULL);
	if (g_file_get_contents(path, &text, &length, NULL))
		status = json_read_object(text, length, NULL);
	pid = (pid_t)json_get_number(status, "pid");
	if (pid > 1)
		kill(pid, SIGKILL);
}

static void *dispatch_until_stopped(void *data)
{
	struct plugin *plugin = data;
	struct pollfd fds[] = { { plugin->stop, POLLIN, 0 },
				{ b4ns_context_get_fd(plugin->context), POLLIN, 0 } };

	while (poll(fds, G_N_ELEMENTS(fds), -1) < 0 || !fds[0].revents) {
		g_mutex_lock(&plugin->lock);
		b4ns_context_dispatch(plugin->context);
		g_mutex_unlock(&plugin->lock);
	}
	return NULL;
}

/* The thread blocks every signal, since the runtime's are not for it. */
static int start_thread(struct plugin *plugin)
{
	sigset_t all, before;
	int error;

	plugin->stop = eventfd(0, EFD_CLOEXEC);
	if (plugin->stop < 0)
		return -errno;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(&plugin->thread, NULL, dispatch_until_stopped, plugin);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error) {
		close(plugin->stop);
		plugin->stop = -1;
	}
	return -error;
}

/* The library moves a program's epoll entry faster if it owns that descriptor's number. */
static int new_context(struct b4ns_context **context)
{
	int low[LOW_NUMBERS], count = 0, result;

	while (count < LOW_NUMBERS && (low[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
		count++;
	result = b4ns_context_new(context);
	while (count--)
		if (result < 0 || b4ns_context_give_fd(*context, low[count]) < 0)
			close(low[count]);
	return result;
}

static int start(struct plugin *plugin, const struct plugin_facts *facts)
{
	int result = new_context(&plugin->context);

	if (result == -ENOSYS && b4ns_missing_feature())
		cli_say(B4NS_LOG_ERROR, "this system lacks %s", b4ns_missing_feature());
	if (result < 0)
		return result;
	b4ns_context_set_log(plugin->context,
			     g_getenv("B4NS_DEBUG") ? B4NS_LOG_DEBUG : B4NS_LOG_WARNING, cli_log,
			     NULL);
	plugin->config = b4ns_config_new(plugin->context, NULL);
	result = configure(plugin->config, facts);
	if (result == 0)
		result = b4ns_context_set_alarm(plugin->context, SIGRTMAX);
	return result < 0 ? result : start_thread(plugin);
}

int run_oci_seccomp_notify_version(void)
{
	return 1;
}

int run_oci_seccomp_notify_start(void **data, const struct plugin_facts *facts, size_t size)
{
	struct plugin *plugin;
	int result;

	if (size < sizeof(*facts))
		return -EINVAL;
	if (!g_get_prgname())
		g_set_prgname("bypass4netns");
	/* The container has been forked, and keeps the limit that it was given. */
	cli_raise_file_limit();
	plugin = g_new(struct plugin, 1);
	*plugin = (struct plugin){ .id = g_strdup(facts->id), .stop = -1 };
	g_mutex_init(&plugin->lock);
	result = start(plugin, facts);
	if (result < 0) {
		end_container(facts);
		run_oci_seccomp_notify_stop(plugin);
		return result;
	}
	*data = plugin;
	return 0;
}

/* The first call is the first that we hear of the filter, or of any process under it. */
static int attach(struct plugin *plugin, int notify_fd)
{
	int result = b4ns_container_attach(plugin->context, plugin->config, notify_fd, 0,
					   B4NS_ATTACH_MANUAL, &plugin->container);

	if (result == 0)
		b4ns_container_set_name(plugin->container, plugin->id);
	return result;
}

int run_oci_seccomp_notify_handle_request(void *data,
					  G_GNUC_UNUSED struct seccomp_notif_sizes *sizes,
					  struct seccomp_notif *request,
					  G_GNUC_UNUSED struct seccomp_notif_resp *response,
					  int notify_fd, int *outcome)
{
	struct plugin *plugin = data;
	int result;

	g_mutex_lock(&plugin->lock);
	result = plugin->container ? 0 : attach(plugin, notify_fd);
	if (result == 0)
		result = b4ns_container_handle_request(plugin->container, notify_fd, request);
	g_mutex_unlock(&plugin->lock);
	*outcome = result > 0 ? PLUGIN_ANSWERS_ITSELF : PLUGIN_NOT_MINE;
	/* A container that has ended meanwhile is no failure: crun has its status to collect. */
	return result == -ESRCH ? 0 : MIN(result, 0);
}

/* crun calls this after a failed start too, with NULL. */
int run_oci_seccomp_notify_stop(void *data)
{
	struct plugin *plugin = data;

	if (!plugin)
		return 0;
	if (plugin->stop >= 0) {
		eventfd_write(plugin->stop, 1);
		pthread_join(plugin->thread, NULL);
		close(plugin->stop);
	}
	b4ns_container_unref(plugin->container);
	g_clear_pointer(&plugin->config, b4ns_config_unref);
	b4ns_context_free(plugin->context);
	g_mutex_clear(&plugin->lock);
	g_free(plugin->id);
	g_free(plugin);
	return 0;
}
