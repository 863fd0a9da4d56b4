/* The settings under every container's own: the config file, and the flags on top of it. */
#include "base.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/fd.h"
#include "fdstore.h"
#include "log.h"
#include "settings.h"
#include "store.h"

enum { LARGEST_FILE = 1024 * 1024 };

struct base {
	struct daemon *daemon;
	bool must_go_on; /* containers may depend on us, so a failure is only logged */
	GString *text;	 /* the file, as it was when it was last good */
	int text_fd;
	struct b4ns_cluster *cluster;
	bool may_have_cluster; /* the sandbox allows it */
};

static void free_text(GString *text)
{
	g_string_free(text, TRUE);
}

/* Not merely out of reach, behind a folder that we cannot enter or a link that leads nowhere. */
static bool is_absent(const char *path)
{
	g_autofree char *nearest = g_strdup(path);
	struct stat status;

	while (lstat(nearest, &status) < 0) {
		g_autofree char *missing = nearest;

		nearest = NULL;
		if (errno != ENOENT && errno != ENOTDIR)
			return false;
		nearest = g_path_get_dirname(missing);
	}
	return !g_str_equal(nearest, path) && stat(nearest, &status) == 0;
}

/* A pipe could hold up the loop, and would be empty the second time. */
static GString *read_file(const struct base *base, GError **error)
{
	const char *path = base->daemon->options->config_file;
	/* A file that has gone since it was read may have been moved or unmounted. */
	bool needed = base->daemon->options->needs_config_file || (base->text && base->text->len);
	g_autoptr(GString) text = g_string_new(NULL);
	auto_fd fd = -1;
	struct stat status;

	if (!path || (!needed && is_absent(path)))
		return g_steal_pointer(&text);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd >= 0 && fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode))
		fail(error, "cannot read %s: it is a pipe, not a file", path);
	else if (fd >= 0 && fd_read_all(fd, text, LARGEST_FILE))
		return g_steal_pointer(&text);
	else
		fail(error, "cannot read %s: %s", path,
		     errno == EFBIG ? "it is larger than 1 MiB" : g_strerror(errno));
	return NULL;
}

static GArray *combine(const struct options *options, const GString *text, GError **error)
{
	g_autoptr(GArray) settings = settings_new();

	if (!settings_read_file(settings, text->str, text->len, error)) {
		g_prefix_error(error, "%s:", options->config_file);
		return NULL;
	}
	for (guint i = 0; i < options->settings->len; i++) {
		const struct setting *flag = SETTING_AT(options->settings, i);

		if (!setting_find_key(flag, error))
			return NULL;
		settings_add(settings, flag->key, flag->value, 0);
	}
	return g_steal_pointer(&settings);
}

static bool blame(const struct base *base, const struct setting *setting, int result,
		  const char *message, GError **error)
{
	if (!setting->line)
		return fail_with(error, -result, "%s", message);
	return fail_with(error, -result, "%s:%u: %s", base->daemon->options->config_file,
			 setting->line, message);
}

static bool is_for(const struct setting *setting, enum reader reader)
{
	return setting_find_key(setting, NULL)->reader == reader;
}

static bool is_on(const GArray *settings, const char *key)
{
	return g_str_equal(settings_get(settings, key, ""), "true");
}

/* With ignore-bind, ports are read but not reserved: that is a dry run. */
static bool fill_config(const struct base *base, struct b4ns_config *config, const GArray *settings,
			bool dry, GError **error)
{
	g_autoptr(GPtrArray) pairs = g_ptr_array_new(), origins = g_ptr_array_new();
	size_t failed = 0;
	int result;

	for (guint i = 0; i < settings->len; i++) {
		struct setting *setting = SETTING_AT(settings, i);

		if (dry && !g_str_equal(setting->key, "ignore-bind")) {
			dry = false;
			g_ptr_array_add(pairs, "ignore-bind");
			g_ptr_array_add(pairs, "true");
			g_ptr_array_add(origins, setting);
		}
		if (!is_for(setting, READER_CONFIG))
			continue;
		g_ptr_array_add(pairs, setting->key);
		g_ptr_array_add(pairs, setting->value);
		g_ptr_array_add(origins, setting);
	}
	g_ptr_array_add(pairs, NULL);
	result = b4ns_config_replace(config, (const char *const *)pairs->pdata, &failed);
	return result >= 0 ||
	       blame(base, origins->pdata[failed], result, b4ns_config_get_error(config), error);
}

/* Sets *cluster to NULL if there is to be none. Its settings are checked even then. */
static bool open_cluster(const struct base *base, struct b4ns_context *context,
			 const GArray *settings, struct b4ns_cluster **cluster, GError **error)
{
	struct b4ns_cluster *made = b4ns_cluster_new(context);
	bool has_etcd = base->may_have_cluster && is_on(settings, "multinode");
	bool wanted = has_etcd || *settings_get(settings, "multinode-key-file", "");
	int result = 0;

	for (guint i = 0; result >= 0 && i < settings->len; i++) {
		const struct setting *setting = SETTING_AT(settings, i);

		if (wanted && !has_etcd && g_str_equal(setting->key, "multinode-etcd-address"))
			continue;
		if (is_for(setting, READER_CLUSTER) && *setting->value)
			result = b4ns_cluster_set(made, setting->key, setting->value);
		if (result < 0)
			blame(base, setting, result, b4ns_cluster_get_error(made), error);
	}
	if (result >= 0 && wanted && (result = b4ns_cluster_start(made)) < 0)
		fail_with(error, -result, "%s", b4ns_cluster_get_error(made));
	*cluster = result >= 0 && wanted ? made : NULL;
	if (!*cluster)
		b4ns_cluster_free(made);
	return result >= 0;
}

/* In a context of their own, which is never dispatched. */
static bool try_out(const struct base *base, struct b4ns_context *context, const GArray *settings,
		    GError **error)
{
	struct b4ns_config *config = b4ns_config_new(context, NULL);
	struct b4ns_cluster *cluster = NULL;
	bool good = fill_config(base, config, settings, true, error) &&
		    open_cluster(base, context, settings, &cluster, error);

	b4ns_cluster_free(cluster);
	b4ns_config_unref(config);
	b4ns_context_free(context);
	return good;
}

/* Returns the settings, and sets *text to the file's, if both look good. Takes the context. */
static GArray *load(const struct base *base, struct b4ns_context *scratch, GString **text,
		    GError **error)
{
	g_autoptr(GArray) settings = NULL;

	*text = read_file(base, error);
	settings = *text ? combine(base->daemon->options, *text, error) : NULL;
	if (!settings)
		b4ns_context_free(scratch);
	else if (try_out(base, scratch, settings, error))
		return g_steal_pointer(&settings);
	g_clear_pointer(text, free_text);
	return NULL;
}

static G_NORETURN void die(const GError *error)
{
	cli_die(error->code == EINVAL ? EXIT_USAGE : EXIT_CANNOT_START, "%s", error->message);
}

/* Exiting would only have us started again. */
static void complain(const struct base *base, const GError *error)
{
	if (!base->must_go_on)
		die(error);
	cli_say(B4NS_LOG_ERROR, "%s", error->message);
}

struct base *base_new(struct daemon *daemon, GHashTable *fds, bool is_fallback)
{
	struct base *base = g_new(struct base, 1);
	g_autoptr(GError) error = NULL;
	g_autofree char *stored = NULL;

	*base = (struct base){ daemon, is_fallback, .text_fd = fdstore_take(fds, FDSTORE_SETTINGS),
			       .may_have_cluster = true };
	if (!is_fallback)
		daemon->settings =
			load(base, cli_new_context(EXIT_CANNOT_START), &base->text, &error);
	if (daemon->settings)
		return base;
	if (error && base->text_fd < 0)
		die(error);
	if (error)
		cli_say(B4NS_LOG_ERROR, "%s; the old settings stay", error->message);
	g_clear_error(&error);
	base->must_go_on = true;
	stored = store_read_text(base->text_fd);
	base->text = g_string_new(stored);
	daemon->settings = combine(daemon->options, base->text, &error);
	if (!daemon->settings)
		die(error);
	return base;
}

static void set_log(struct daemon *daemon)
{
	b4ns_context_set_log(daemon->context,
			     is_on(daemon->settings, "debug") ? B4NS_LOG_DEBUG : B4NS_LOG_INFO,
			     cli_log, NULL);
	b4ns_context_set_container_log(daemon->context, log_for_container, NULL);
}

void base_apply(struct base *base)
{
	struct daemon *daemon = base->daemon;
	g_autoptr(GError) error = NULL;

	if (base->text_fd < 0)
		base->text_fd = memfd_create("bypass4netns-settings", MFD_CLOEXEC);
	store_write_text(base->text_fd, base->text->str);
	store_put(FDSTORE_SETTINGS, base->text_fd, daemon->store);
	set_log(daemon);
	daemon->config = b4ns_config_new(daemon->context, NULL);
	if (fill_config(base, daemon->config, daemon->settings, false, &error))
		return;
	complain(base, error);
	/* The rules must hold all the same. */
	for (guint i = 0; i < daemon->settings->len; i++)
		b4ns_config_set(daemon->config, SETTING_AT(daemon->settings, i)->key,
				SETTING_AT(daemon->settings, i)->value);
}

bool base_start_cluster(struct base *base)
{
	const GArray *settings = base->daemon->settings;
	g_autoptr(GError) error = NULL;

	if (!open_cluster(base, base->daemon->context, settings, &base->cluster, &error))
		complain(base, error);
	base->may_have_cluster = is_on(settings, "multinode");
	if (!base->may_have_cluster && *settings_get(settings, "multinode-etcd-address", ""))
		cli_say(B4NS_LOG_WARNING, "multinode-etcd-address has no effect without multinode");
	return base->may_have_cluster;
}

static char *describe_cluster(const GArray *settings)
{
	GString *text = g_string_new(settings_get(settings, "multinode", ""));

	for (guint i = 0; i < settings->len; i++)
		if (is_for(SETTING_AT(settings, i), READER_CLUSTER))
			g_string_append_printf(text, "%s=%s\n", SETTING_AT(settings, i)->key,
					       SETTING_AT(settings, i)->value);
	return g_string_free(text, FALSE);
}

static void reload_cluster(struct base *base, const GArray *old)
{
	const GArray *settings = base->daemon->settings;
	g_autofree char *before = describe_cluster(old), *now = describe_cluster(settings);
	g_autoptr(GError) error = NULL;

	if (!base->may_have_cluster && is_on(settings, "multinode"))
		cli_say(B4NS_LOG_WARNING, "multinode takes effect when the daemon is restarted");
	if (base->cluster && g_str_equal(before, now))
		return;
	b4ns_cluster_free(base->cluster);
	if (!open_cluster(base, base->daemon->context, settings, &base->cluster, &error))
		cli_say(B4NS_LOG_ERROR, "%s", error->message);
}

static bool reload(struct base *base, GError **error)
{
	struct daemon *daemon = base->daemon;
	g_autoptr(GArray) settings = NULL, old = NULL;
	g_autoptr(GString) text = NULL;
	struct b4ns_context *scratch;
	int result = b4ns_context_new(&scratch);

	if (result < 0)
		return fail_with(error, -result, "cannot reload: %s", g_strerror(-result));
	settings = load(base, scratch, &text, error);
	if (!settings || !fill_config(base, daemon->config, settings, false, error))
		return false;
	old = daemon->settings;
	daemon->settings = g_steal_pointer(&settings);
	g_string_assign(base->text, text->str);
	store_write_text(base->text_fd, text->str);
	set_log(daemon);
	reload_cluster(base, old);
	return true;
}

void base_reload(struct base *base)
{
	g_autoptr(GError) error = NULL;

	reload(base, &error);
	if (error)
		cli_say(B4NS_LOG_ERROR, "%s; the old settings stay", error->message);
	else
		cli_say(B4NS_LOG_INFO, "reloaded the settings");
}

void base_free(struct base *base)
{
	b4ns_cluster_free(base->cluster);
	g_clear_pointer(&base->daemon->config, b4ns_config_unref);
	g_clear_pointer(&base->daemon->settings, g_array_unref);
	free_text(base->text);
	fd_close(&base->text_fd);
	g_free(base);
}
