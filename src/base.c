/* The settings under every container's own: the config file, and the flags on top of it. */
#include "base.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/fd.h"
#include "fail.h"
#include "fdstore.h"
#include "log.h"
#include "settings.h"
#include "store.h"

enum { LARGEST_FILE = 1024 * 1024 };

struct base {
	struct daemon *daemon;
	bool must_go_on; /* containers may depend on us, so a failure is only logged */
	int text_fd;	 /* the file, as it was when it was last good; or -1 */
	bool had_text;	 /* so a file that has gone may have been moved or unmounted */
	struct b4ns_cluster *cluster;
	bool may_have_cluster; /* the sandbox allows it */
};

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
static GString *read_file(const struct options *options, bool needed, GError **error)
{
	const char *path = options->config_file;
	g_autoptr(GString) text = g_string_new(NULL);
	auto_fd fd = -1;
	struct stat status;

	if (!path || (!needed && !options->needs_config_file && is_absent(path)))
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

static GArray *combine(const struct options *options, const GString *text)
{
	GArray *settings = settings_new();

	if (text)
		settings_read_file(settings, text->str, text->len);
	for (guint i = 0; i < options->settings->len; i++)
		settings_add(settings, SETTING_AT(options->settings, i)->key,
			     SETTING_AT(options->settings, i)->value, 0);
	return settings;
}

static bool blame(const struct options *options, const struct setting *setting, int code,
		  const char *message, GError **error)
{
	if (!setting->line)
		return fail_with(error, code, "%s", message);
	return fail_with(error, code, "%s:%u: %s", options->config_file, setting->line, message);
}

static bool is_for(const struct setting *setting, enum reader reader)
{
	return !setting->problem && settings_find_key(setting->key)->reader == reader;
}

static bool is_on(const GArray *settings, const char *key)
{
	return g_str_equal(settings_get(settings, key, ""), "true");
}

/* Sets *cluster to NULL if there is to be none. */
static bool open_cluster(struct b4ns_context *context, const GArray *settings, bool may_have_etcd,
			 struct b4ns_cluster **cluster, GError **error)
{
	bool has_etcd = may_have_etcd && is_on(settings, "multinode");
	int result = 0;

	*cluster = has_etcd || *settings_get(settings, "multinode-key-file", "") ?
			   b4ns_cluster_new(context) :
			   NULL;
	for (guint i = 0; *cluster && result >= 0 && i < settings->len; i++) {
		const struct setting *setting = SETTING_AT(settings, i);

		if (is_for(setting, READER_CLUSTER) && *setting->value &&
		    (has_etcd || !g_str_equal(setting->key, "multinode-etcd-address")))
			result = b4ns_cluster_set(*cluster, setting->key, setting->value);
	}
	if (!*cluster || (result >= 0 && (result = b4ns_cluster_start(*cluster)) >= 0))
		return true;
	fail_with(error, -result, "%s", b4ns_cluster_get_error(*cluster));
	g_clear_pointer(cluster, b4ns_cluster_free);
	return false;
}

/*
 * Gives each setting that the library refuses its problem, and reports the first. The context is
 * one of their own, which is never dispatched and is freed here. Under ignore-bind, no port is
 * reserved.
 */
static bool try_out(const struct options *options, struct b4ns_context *context, GArray *settings,
		    bool may_have_etcd, GError **error)
{
	struct b4ns_config *config = b4ns_config_new(context, NULL);
	struct b4ns_cluster *cluster = b4ns_cluster_new(context);
	bool good = true;

	for (guint i = 0; i < settings->len; i++) {
		struct setting *setting = SETTING_AT(settings, i);

		b4ns_config_set_ignore_bind(config, true);
		if (is_for(setting, READER_CONFIG) &&
		    b4ns_config_set(config, setting->key, setting->value) < 0)
			setting->problem = g_strdup(b4ns_config_get_error(config));
		if (is_for(setting, READER_CLUSTER) && *setting->value &&
		    b4ns_cluster_set(cluster, setting->key, setting->value) < 0)
			setting->problem = g_strdup(b4ns_cluster_get_error(cluster));
		if (setting->problem && good)
			good = blame(options, setting, EINVAL, setting->problem, error);
	}
	g_clear_pointer(&cluster, b4ns_cluster_free);
	good = good && open_cluster(context, settings, may_have_etcd, &cluster, error);
	b4ns_cluster_free(cluster);
	b4ns_config_unref(config);
	b4ns_context_free(context);
	return good;
}

static G_NORETURN void die(const GError *error)
{
	cli_die(error->code == EINVAL ? EXIT_USAGE : EXIT_CANNOT_START, "%s", error->message);
}

void base_check(const struct options *options, bool with_file)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GString) text = with_file ? read_file(options, false, &error) : NULL;
	g_autoptr(GArray) settings = combine(options, text);

	/* Without the file, a cluster may lack a setting. */
	if (error ||
	    (!try_out(options, cli_new_context(EXIT_CANNOT_START), settings, true, &error) &&
	     with_file))
		die(error);
	for (guint i = 0; i < settings->len; i++)
		if (SETTING_AT(settings, i)->problem)
			die(error);
}

static void report(struct daemon *daemon, const GError *error, const char *outcome)
{
	g_free(daemon->problem);
	daemon->problem = g_strdup(error->message);
	cli_say(B4NS_LOG_ERROR, "%s%s", error->message, outcome);
}

/* Exiting would only have us started again. */
static void complain(const struct base *base, const GError *error)
{
	if (!base->must_go_on)
		die(error);
	report(base->daemon, error, "");
}

/*
 * Takes out the settings that have a problem, and stays on the safe side of each: switches nothing
 * for one that limits switching, and refuses all for one that is or may be a rule.
 */
static void leave_out_mistakes(struct daemon *daemon)
{
	static const char *const rules[] = { "deny",	"allow",    "default-deny",
					     "service", "redirect", "strict",
					     NULL };
	static const char *const limits[] = { "ignore", "switch", "handle-c2c-connections", NULL };
	g_autoptr(GArray) all = daemon->settings;
	bool is_slow = false;

	for (guint i = 0; i < all->len; i++) {
		const struct setting *setting = SETTING_AT(all, i);
		g_autoptr(GError) error = NULL;

		is_slow |= setting->problem && g_strv_contains(limits, setting->key);
		if (daemon->lacks_rule || !setting->problem ||
		    (settings_find_key(setting->key) && !g_strv_contains(rules, setting->key)))
			continue;
		daemon->lacks_rule = true;
		blame(daemon->options, setting, EINVAL, setting->problem, &error);
		report(daemon, error, "; every connection is refused");
	}
	daemon->settings = settings_new();
	for (guint i = 0; i < all->len; i++) {
		const struct setting *setting = SETTING_AT(all, i);

		if (!setting->problem &&
		    !(daemon->lacks_rule && g_str_equal(setting->key, "allow")))
			settings_add(daemon->settings, setting->key, setting->value, setting->line);
	}
	if (daemon->lacks_rule || is_slow)
		settings_add(daemon->settings, daemon->lacks_rule ? "deny" : "ignore",
			     "0.0.0.0/0,::/0", 0);
}

static void keep_text(struct base *base, const GString *text)
{
	if (base->text_fd < 0)
		base->text_fd = memfd_create("bypass4netns-settings", MFD_CLOEXEC);
	store_write_text(base->text_fd, text->str);
	store_put(FDSTORE_SETTINGS, base->text_fd, base->daemon->store);
	base->had_text = text->len > 0;
}

static void load(struct base *base, bool is_fallback)
{
	struct daemon *daemon = base->daemon;
	g_autoptr(GError) error = NULL;
	g_autoptr(GString) text = NULL;
	g_autofree char *stored = store_read_text(base->text_fd);

	if (!is_fallback || base->text_fd < 0) {
		text = read_file(daemon->options, false, &error);
		daemon->settings = combine(daemon->options, text);
		if (text && try_out(daemon->options, cli_new_context(EXIT_CANNOT_START),
				    daemon->settings, true, &error))
			keep_text(base, text);
		if (!error)
			return;
		report(daemon, error, base->text_fd < 0 ? "" : "; the old settings stay");
	}
	base->must_go_on = true;
	if (base->text_fd < 0) {
		daemon->lacks_rule = !text;
		leave_out_mistakes(daemon);
		return;
	}
	text = g_string_assign(text ? text : g_string_new(NULL), stored);
	g_clear_pointer(&daemon->settings, g_array_unref);
	daemon->settings = combine(daemon->options, text);
	keep_text(base, text);
}

static bool fill_config(const struct daemon *daemon, const GArray *settings, GError **error)
{
	g_autoptr(GPtrArray) pairs = g_ptr_array_new(), origins = g_ptr_array_new();
	size_t failed = 0;
	int result;

	for (guint i = 0; i < settings->len; i++) {
		struct setting *setting = SETTING_AT(settings, i);

		if (!is_for(setting, READER_CONFIG))
			continue;
		g_ptr_array_add(pairs, setting->key);
		g_ptr_array_add(pairs, setting->value);
		g_ptr_array_add(origins, setting);
	}
	g_ptr_array_add(pairs, NULL);
	result = b4ns_config_replace(daemon->config, (const char *const *)pairs->pdata, &failed);
	return result >= 0 || blame(daemon->options, origins->pdata[failed], -result,
				    b4ns_config_get_error(daemon->config), error);
}

static void set_log(struct daemon *daemon)
{
	b4ns_context_set_log(daemon->context,
			     is_on(daemon->settings, "debug") ? B4NS_LOG_DEBUG : B4NS_LOG_INFO,
			     cli_log, NULL);
	b4ns_context_set_container_log(daemon->context, log_for_container, NULL);
}

struct base *base_new(struct daemon *daemon, int text_fd, bool is_fallback)
{
	struct base *base = g_new(struct base, 1);
	g_autoptr(GError) error = NULL;

	*base = (struct base){ daemon, is_fallback || daemon->options->keeps_going, text_fd };
	load(base, is_fallback);
	set_log(daemon);
	daemon->config = b4ns_config_new(daemon->context, NULL);
	if (fill_config(daemon, daemon->settings, &error))
		return base;
	complain(base, error);
	/* The rules must hold all the same. */
	for (guint i = 0; i < daemon->settings->len; i++)
		b4ns_config_set(daemon->config, SETTING_AT(daemon->settings, i)->key,
				SETTING_AT(daemon->settings, i)->value);
	return base;
}

bool base_start_cluster(struct base *base)
{
	const GArray *settings = base->daemon->settings;
	g_autoptr(GError) error = NULL;

	if (!open_cluster(base->daemon->context, settings, true, &base->cluster, &error))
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
	if (!open_cluster(base->daemon->context, settings, base->may_have_cluster, &base->cluster,
			  &error))
		cli_say(B4NS_LOG_ERROR, "%s", error->message);
}

static bool reload(struct base *base, GError **error)
{
	struct daemon *daemon = base->daemon;
	g_autoptr(GString) text = read_file(daemon->options, base->had_text, error);
	g_autoptr(GArray) settings = combine(daemon->options, text), old = NULL;
	struct b4ns_context *scratch;
	int result = text ? b4ns_context_new(&scratch) : 0;

	if (result < 0)
		return fail_with(error, -result, "cannot reload: %s", g_strerror(-result));
	if (!text || !try_out(daemon->options, scratch, settings, base->may_have_cluster, error) ||
	    !fill_config(daemon, settings, error))
		return false;
	old = daemon->settings;
	daemon->settings = g_steal_pointer(&settings);
	daemon->lacks_rule = false;
	g_clear_pointer(&daemon->problem, g_free);
	keep_text(base, text);
	set_log(daemon);
	reload_cluster(base, old);
	return true;
}

void base_reload(struct base *base)
{
	g_autoptr(GError) error = NULL;

	reload(base, &error);
	if (error)
		report(base->daemon, error, "; the old settings stay");
	else
		cli_say(B4NS_LOG_INFO, "reloaded the settings");
}

void base_free(struct base *base)
{
	b4ns_cluster_free(base->cluster);
	g_clear_pointer(&base->daemon->config, b4ns_config_unref);
	g_clear_pointer(&base->daemon->settings, g_array_unref);
	g_free(base->daemon->problem);
	fd_close(&base->text_fd);
	g_free(base);
}
