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
#include "spec.h"
#include "system.h"

#define RUNTIME "bypass4netns"
#define DEFAULT "default-runtime"
#define SETTINGS "daemon.json"
#define OWN "bypass4netns"
#define BEFORE OWN "/before.json" /* missing if there was no file */
#define AFTER OWN "/after.json"
#define BOM "\xef\xbb\xbf"
#define SHELL "/bin/sh"
/* $0 is b4ns-hook, and the rest is the real runtime's command. */
#define RUNTIME_SCRIPT                                                                             \
	"test -x \"$0\" && exec \"$0\" runtime \"$@\"; "                                           \
	"for word; do case $flag in --log) log=$word;; "                                           \
	"--bundle) grep -q '" RULE_ANNOTATION "' \"$word/config.json\" && "                        \
	"{ echo '{\"level\": \"error\", \"msg\": \"" RULES_NEED_US "\"}' >>\"$log\"; exit 1; };; " \
	"esac; flag=$word; done; exec \"$@\""

enum { HOOK_ARGUMENT = 2 };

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

/* The result lasts as long as the program. */
static const char *place(const char *name)
{
	g_autofree char *path = g_build_filename(g_get_user_config_dir(), "docker", name, NULL);

	return g_intern_string(path);
}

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
static char *compose_runtime(const struct settings *settings, const char *hook, GError **error)
{
	const char *name = json_find_string(settings->root, PATH(DEFAULT));
	JsonObject *real = name ? json_find_object(settings->root, PATH("runtimes", name)) : NULL;
	const char *program = json_find_string(real, PATH("path"));
	g_autofree char *script = g_shell_quote(RUNTIME_SCRIPT), *path = g_shell_quote(hook);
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

/* At SIGHUP dockerd takes the settings that are in the file, but keeps those that have gone. */
static void reload(bool some_gone)
{
	g_autofree char *path = g_build_filename(g_get_user_runtime_dir(), "docker.pid", NULL);
	g_autofree char *text = NULL;
	pid_t pid =
		g_file_get_contents(path, &text, NULL, NULL) ? (pid_t)strtol(text, NULL, 10) : 0;
	g_auto(GStrv) words = process_read_words(pid, "cmdline");

	if (*words && g_str_has_suffix(*words, "dockerd") && (kill(pid, SIGHUP) < 0 || some_gone))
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

static bool apply(const char *hook, bool always, GError **error)
{
	g_autofree char *listener = launch_get_listener(error), *runtime = NULL, *after = NULL;
	g_auto(settings_t) settings = { 0 }, now = { 0 };

	if (!listener || !load(&now, place(SETTINGS), error) || !load_original(&settings, error) ||
	    !(runtime = compose_runtime(&settings, hook, error)))
		return false;
	json_edit_set(settings.text, PATH("runtimes", RUNTIME), runtime);
	if (always)
		json_edit_set(settings.text, PATH(DEFAULT), "\"" RUNTIME "\"");
	after = print(&settings);
	/* Docker runs the hook in a network namespace from which it cannot start the daemon. */
	if (!files_make_folder(place(OWN), place(OWN), error) ||
	    !put_copy(place(BEFORE), settings.bytes, error) ||
	    !files_write(place(SETTINGS), after, error) || !put_copy(place(AFTER), after, error) ||
	    !launch_daemon(listener, true, error))
		return false;
	printf("Added a runtime to %s. Now:\n\n    docker run %s-p 8080:80 IMAGE\n",
	       place(SETTINGS), always ? "" : "--runtime=" RUNTIME " ");
	reload(is_default(&now) && !always);
	return true;
}

static bool undo(GError **error)
{
	g_auto(settings_t) original = { 0 }, now = { 0 };
	bool changes;

	if (!load(&now, place(SETTINGS), error) || !load_original(&original, error))
		return false;
	changes = g_strcmp0(now.bytes, original.bytes) != 0;
	if ((changes && !restore(original.bytes, error)) || !files_remove(place(BEFORE), error) ||
	    !files_remove(place(AFTER), error) || !files_remove_folders(place(OWN), error))
		return false;
	puts(changes ? "Docker's settings are as they were. Containers that were made with our "
		       "runtime must be made again." :
		       "Docker was not set up.");
	if (changes)
		reload(true);
	return true;
}

static bool has_hook(JsonObject *runtime)
{
	JsonArray *words = json_get_list(runtime, "runtimeArgs", G_TYPE_STRING);
	g_autofree char *hook =
		json_list_length(words) > HOOK_ARGUMENT ?
			g_shell_unquote(json_array_get_string_element(words, HOOK_ARGUMENT), NULL) :
			NULL;

	return hook && g_file_test(hook, G_FILE_TEST_IS_EXECUTABLE);
}

static const char *check(GError **error)
{
	g_autofree char *listener = launch_get_listener(error);
	g_autofree char *manager =
		g_build_filename(g_get_user_runtime_dir(), "systemd/private", NULL);
	g_auto(settings_t) now = { 0 };
	JsonObject *runtime;

	if (!listener || !load(&now, place(SETTINGS), error))
		return NULL;
	runtime = json_find_object(now.root, PATH("runtimes", RUNTIME));
	if (!runtime)
		return NULL;
	if (!g_str_equal(json_get_text(runtime, "path"), SHELL))
		fail(error, "its set-up is from an earlier version");
	else if (!has_hook(runtime))
		fail(error, "b4ns-hook is no longer where the set-up found it");
	else if (!launch_is_done(listener) && !g_file_test(manager, G_FILE_TEST_EXISTS))
		fail(error, "no daemon is running that can reach its containers");
	else
		return !is_default(&now) ? "set up, for --runtime=" RUNTIME :
					   "set up, for every container";
	return NULL;
}

static bool is_always(void)
{
	g_auto(settings_t) now = { 0 };

	return load(&now, place(SETTINGS), NULL) && is_default(&now);
}

const struct engine docker_engine = { "docker", "dockerd", apply, undo, check, is_always };
