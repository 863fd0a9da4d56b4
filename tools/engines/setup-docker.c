/*
 * Docker reads no drop-in files, so we add our runtime to daemon.json. A copy of the file as it was
 * lets us restore it exactly; if the user has edited it since, we take out only what we put in.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "engine.h"
#include "files.h"
#include "json-edit.h"
#include "launch.h"
#include "rootlesskit.h"
#include "runtime-wrapper.h"
#include "spec.h"
#include "system.h"

#define place(name) system_place_config("docker", name)
#define RUNTIME "bypass4netns"
#define DEFAULT "default-runtime"
#define SETTINGS "daemon.json"
#define OWN "bypass4netns"
#define BEFORE OWN "/before.json" /* missing if there was no file */
#define AFTER OWN "/after.json"
#define HOOK OWN "/b4ns-hook" /* a link; without it, our runtime is only the real one */
#define BOM "\xef\xbb\xbf"
#define SHELL "/bin/sh"

enum { HOOK_ARGUMENT = 2, RELOAD_US = 10 * G_USEC_PER_SEC, RETRY_US = 20 * 1000 };

/* A daemon.json. */
struct settings {
	char *bytes;	  /* NULL if there is no file */
	GString *text;	  /* without a byte order mark */
	JsonObject *root; /* of text, as it was read */
};

typedef struct settings settings_t;

static void clear_settings(struct settings *settings)
{
	g_free(settings->bytes);
	if (settings->text)
		g_string_free(settings->text, TRUE);
	g_clear_pointer(&settings->root, json_object_unref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(settings_t, clear_settings)

static const char *get_mark(const struct settings *settings)
{
	return settings->bytes && g_str_has_prefix(settings->bytes, BOM) ? BOM : "";
}

static bool parse(struct settings *settings, const char *path, GError **error)
{
	const char *text = settings->bytes ? settings->bytes + strlen(get_mark(settings)) : "";
	JsonNode *member;

	settings->text = g_string_new(text[strspn(text, " \t\r\n")] ? text : "{}\n");
	settings->root = json_read_object(settings->text->str, settings->text->len, error);
	if (settings->root &&
	    json_read_member(settings->root, "runtimes", JSON_TYPE_OBJECT, &member, error) &&
	    json_read_member(settings->root, DEFAULT, G_TYPE_STRING, &member, error))
		return true;
	g_prefix_error(error, "cannot use %s: ", path);
	return false;
}

static bool load(struct settings *settings, const char *path, GError **error)
{
	return files_read(path, &settings->bytes, error) && parse(settings, path, error);
}

static char *print(const struct settings *settings)
{
	return g_strconcat(get_mark(settings), settings->text->str, NULL);
}

static bool is_default(const struct settings *settings)
{
	return g_str_equal(json_get_text(settings->root, DEFAULT), RUNTIME);
}

static void take_out(struct settings *now, const struct settings *before)
{
	const char *earlier = json_find_string(before->root, PATH(DEFAULT));
	g_autofree char *quoted = earlier ? json_quote(earlier) : NULL;
	JsonObject *runtimes = json_find_object(now->root, PATH("runtimes"));

	if (is_default(now)) {
		if (quoted)
			json_edit_set(now->text, PATH(DEFAULT), quoted);
		else
			json_edit_remove(now->text, PATH(DEFAULT));
	}
	if (!runtimes || !json_object_has_member(runtimes, RUNTIME))
		return;
	if (json_object_get_size(runtimes) == 1 &&
	    !json_object_has_member(before->root, "runtimes"))
		json_edit_remove(now->text, PATH("runtimes"));
	else
		json_edit_remove(now->text, PATH("runtimes", RUNTIME));
}

/* The settings as they would be without us. */
static bool load_original(struct settings *original, GError **error)
{
	g_auto(settings_t) now = { 0 }, before = { 0 };
	g_autofree char *after = NULL;

	if (!load(&now, place(SETTINGS), error) || !load(&before, place(BEFORE), error) ||
	    !files_read(place(AFTER), &after, error))
		return false;
	if (after && !g_strcmp0(now.bytes, after)) {
		original->bytes = g_steal_pointer(&before.bytes);
	} else if (json_find_object(now.root, PATH("runtimes", RUNTIME)) || is_default(&now)) {
		take_out(&now, &before);
		original->bytes = print(&now);
	} else {
		original->bytes = g_steal_pointer(&now.bytes);
	}
	return parse(original, place(SETTINGS), error);
}

/* Ours runs the runtime that is the default now. Docker joins the words into a line of shell. */
static char *compose_runtime(const struct settings *settings, const char *hook, bool always,
			     GError **error)
{
	const char *name = json_find_string(settings->root, PATH(DEFAULT));
	JsonObject *real = name ? json_find_object(settings->root, PATH("runtimes", name)) : NULL;
	const char *program = json_find_string(real, PATH("path"));
	g_autofree char *script =
		g_shell_quote(always ? RUNTIME_SCRIPT("--always ") : RUNTIME_SCRIPT(""));
	g_autofree char *path = g_shell_quote(hook);
	g_autofree char *list = NULL;
	g_autoptr(JsonNode) words = json_node_new(JSON_NODE_ARRAY);
	JsonArray *more = NULL;

	if (!program && name && *name && !g_str_equal(name, "runc")) {
		fail(error, "cannot use the default runtime '%s': %s gives it no \"path\"", name,
		     place(SETTINGS));
		return NULL;
	}
	if (real && !json_read_list(real, "runtimeArgs", G_TYPE_STRING, &more, error))
		return NULL;
	json_node_take_array(words,
			     spec_new_list(PATH("-c", script, path, program ? program : "runc")));
	for (guint i = 0; i < json_list_length(more); i++)
		json_array_add_element(json_node_get_array(words), json_array_dup_element(more, i));
	list = json_to_string(words, FALSE);
	return g_strdup_printf("{\"path\": \"" SHELL "\", \"runtimeArgs\": %s}", list);
}

/* 0 if it is not running. */
static pid_t find_dockerd(void)
{
	g_autofree char *path = g_build_filename(g_get_user_runtime_dir(), "docker.pid", NULL);
	g_autofree char *text = NULL;
	pid_t pid =
		g_file_get_contents(path, &text, NULL, NULL) ? (pid_t)strtol(text, NULL, 10) : 0;
	g_auto(GStrv) words = process_read_words(pid, "cmdline");

	return *words && g_str_has_suffix(*words, "dockerd") ? pid : 0;
}

/* So that the user's next command finds our runtime. Docker's API is HTTP as RootlessKit's is. */
static bool await_runtime(bool as_default)
{
	g_autofree char *socket = g_build_filename(g_get_user_runtime_dir(), "docker.sock", NULL);
	gint64 deadline = g_get_monotonic_time() + RELOAD_US;

	for (; g_get_monotonic_time() < deadline; g_usleep(RETRY_US)) {
		g_autoptr(JsonObject) result = rootlesskit_ask(socket, "GET", "/info", NULL, NULL);
		JsonObject *info = json_find_object(result, PATH("answer"));

		if (!info ||
		    (json_find_object(info, PATH("Runtimes", RUNTIME)) &&
		     (!as_default || g_str_equal(json_get_text(info, "DefaultRuntime"), RUNTIME))))
			return true;
	}
	return false;
}

/* At SIGHUP dockerd takes the settings that are in the file, but keeps those that have gone. */
static void reload(bool some_gone, bool as_default)
{
	pid_t pid = find_dockerd();

	if (pid && (kill(pid, SIGHUP) < 0 || some_gone || !await_runtime(as_default)))
		puts("Restart dockerd for this to take effect: systemctl --user restart docker");
}

/* daemon.json may hold passwords. The first release left its copies for all to read. */
static bool put_copy(const char *path, const char *bytes, GError **error)
{
	if (!bytes)
		return files_remove(path, error);
	chmod(path, 0600);
	return files_write(path, bytes, error);
}

/* If daemon.json is a link, the file that we made is the one that it leads to. */
static bool restore(const char *bytes, GError **error)
{
	g_autofree char *real = realpath(place(SETTINGS), NULL);

	return bytes ? files_write(place(SETTINGS), bytes, error) :
		       !real || files_remove(real, error);
}

/* Has daemon.json name our runtime, and keeps what is needed to take that back. */
static bool add_runtime(bool always, GError **error)
{
	g_autofree char *runtime = NULL, *after = NULL;
	g_auto(settings_t) settings = { 0 };

	if (!load_original(&settings, error) ||
	    !(runtime = compose_runtime(&settings, place(HOOK), always, error)))
		return false;
	json_edit_set(settings.text, PATH("runtimes", RUNTIME), runtime);
	if (always)
		json_edit_set(settings.text, PATH(DEFAULT), "\"" RUNTIME "\"");
	after = print(&settings);
	return files_make_folder(place(OWN), place(OWN), error) &&
	       put_copy(place(BEFORE), settings.bytes, error) &&
	       files_write(place(SETTINGS), after, error) && put_copy(place(AFTER), after, error);
}

static bool apply(const char *hook, bool always, GError **error)
{
	g_autofree char *listener = launch_get_listener(error);
	g_auto(settings_t) now = { 0 };

	/* Docker runs the hook in a network namespace from which it cannot start the daemon. */
	if (!listener || !load(&now, place(SETTINGS), error) || !add_runtime(always, error) ||
	    !files_link(place(HOOK), hook, error) || !launch_daemon(listener, true, error))
		return false;
	printf("Added a runtime to %s. Now:\n\n    docker run %s-p 8080:80 IMAGE\n",
	       place(SETTINGS), always ? "" : "--runtime=" RUNTIME " ");
	reload(is_default(&now) && !always, always);
	return true;
}

static char *find_data_folder(const struct settings *settings)
{
	g_auto(GStrv) flags = process_read_words(find_dockerd(), "cmdline");
	const char *given = system_find_flag(flags, "--data-root");

	for (GStrv flag = flags; *flag; flag++)
		if (g_str_has_prefix(*flag, "--data-root="))
			given = strchr(*flag, '=') + 1;
	if (!*given)
		given = json_get_text(settings->root, "data-root");
	return *given ? g_strdup(given) : g_build_filename(g_get_user_data_dir(), "docker", NULL);
}

/* A container keeps its runtime's name. We read Docker's files, since it may not be running. */
static bool is_in_use(const struct settings *settings)
{
	g_autofree char *data = find_data_folder(settings);
	g_autofree char *all = g_build_filename(data, "containers", NULL);
	g_autoptr(GDir) folder = g_dir_open(all, 0, NULL);
	const char *id;

	while (folder && (id = g_dir_read_name(folder))) {
		g_autofree char *path = g_build_filename(all, id, "hostconfig.json", NULL),
				*text = NULL;

		if (g_file_get_contents(path, &text, NULL, NULL) &&
		    strstr(text, "\"Runtime\":\"" RUNTIME "\""))
			return true;
	}
	/* Until its restart, dockerd goes on making such containers. */
	return is_default(settings) && find_dockerd();
}

static bool undo(GError **error)
{
	g_auto(settings_t) original = { 0 }, now = { 0 };
	bool changes;

	if (!load(&now, place(SETTINGS), error) || !load_original(&original, error) ||
	    !files_remove(place(HOOK), error))
		return false;
	changes = g_strcmp0(now.bytes, original.bytes) != 0;
	if (changes && is_in_use(&now)) {
		if (!add_runtime(false, error))
			return false;
		puts("Docker no longer runs us. The runtime " RUNTIME " stays in its settings, as "
		     "another name for the default, since containers that were made with it need "
		     "it. Run this again once they are gone.");
		reload(is_default(&now), false);
		return true;
	}
	if ((changes && !restore(original.bytes, error)) || !files_remove(place(BEFORE), error) ||
	    !files_remove(place(AFTER), error) || !files_remove_folders(place(OWN), error))
		return false;
	puts(changes ? "Docker's settings are as they were." : "Docker was not set up.");
	if (changes)
		reload(true, false);
	return true;
}

static char *get_hook(JsonObject *runtime)
{
	JsonArray *words = json_get_list(runtime, "runtimeArgs", G_TYPE_STRING);

	return json_list_length(words) > HOOK_ARGUMENT ?
		       g_shell_unquote(json_array_get_string_element(words, HOOK_ARGUMENT), NULL) :
		       NULL;
}

static const char *check(GError **error)
{
	g_auto(settings_t) now = { 0 };
	g_autofree char *hook = NULL;
	JsonObject *runtime;

	if (!load(&now, place(SETTINGS), error))
		return NULL;
	runtime = json_find_object(now.root, PATH("runtimes", RUNTIME));
	hook = get_hook(runtime);
	if (!runtime ||
	    (!g_strcmp0(hook, place(HOOK)) && !g_file_test(hook, G_FILE_TEST_IS_SYMLINK)))
		return NULL;
	if (!g_str_equal(json_get_text(runtime, "path"), SHELL))
		fail(error, "its set-up is from an earlier version");
	else if (launch_check_hook(hook, error))
		return !is_default(&now) ? "set up, for --runtime=" RUNTIME :
					   "set up, for every container";
	return NULL;
}

static bool is_always(void)
{
	g_auto(settings_t) now = { 0 };

	return load(&now, place(SETTINGS), NULL) && is_default(&now);
}

/* We learn a container's ports from its docker-proxy processes. */
static bool has_proxies(void)
{
	g_auto(GStrv) flags = process_read_words(find_dockerd(), "cmdline");
	g_auto(settings_t) now = { 0 };
	JsonNode *wanted;
	const char *path;

	load(&now, place(SETTINGS), NULL);
	wanted = json_find(now.root, PATH("userland-proxy"), G_TYPE_BOOLEAN);
	path = json_get_text(now.root, "userland-proxy-path");
	return (!wanted || json_node_get_boolean(wanted)) &&
	       (!*path || g_str_has_suffix(path, "docker-proxy")) &&
	       !g_strv_contains((const char *const *)flags, "--userland-proxy=false");
}

static void examine(G_GNUC_UNUSED const char *fix, setup_report_fn report)
{
	g_auto(GStrv) environment = process_read_words(find_dockerd(), "environ");
	const char *folder = g_environ_getenv(environment, ROOTLESSKIT_FOLDER);

	if (folder)
		rootlesskit_examine("docker", folder, report);
	if (!has_proxies())
		report(true,
		       "leave Docker's userland-proxy and userland-proxy-path at their defaults",
		       "docker: -p stays on the slow path, because Docker runs no docker-proxy");
}

const struct engine docker_engine = { "docker", "dockerd", apply, undo, check, is_always, examine };
