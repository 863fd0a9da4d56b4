/*
 * b4nsctl setup kubernetes. containerd takes a runtime's path and no arguments, so it is given two
 * small scripts: one for the default runtime, and one for our RuntimeClass.
 */
#include <stdio.h>
#include <stdlib.h>

#include "containerd.h"
#include "engine.h"
#include "fail.h"
#include "files.h"
#include "host-ports.h"
#include "json.h"
#include "launch.h"
#include "node.h"
#include "system.h"

#define place(name) system_place_config("bypass4netns/kubernetes", name)
#define DEFAULT_SCRIPT "default-runtime"
#define CLASS_SCRIPT "class-runtime"
#define RECORD "setup.ini"
#define GROUP "setup"

#define SCRIPT_HEAD "#!/bin/sh\n# Made by 'b4nsctl setup kubernetes'.\n"
/* Takes b4ns-kube's path, its flags and the runtime. Only a new container has a bundle. */
#define SCRIPT                                                                             \
	SCRIPT_HEAD                                                                        \
	"kube=%s\n"                                                                        \
	"for word; do\n"                                                                   \
	"\tcase $flag in\n"                                                                \
	"\t--log) log=$word ;;\n"                                                          \
	"\t--bundle)\n"                                                                    \
	"\t\ttest -x \"$kube\" && exec \"$kube\" %s %s \"$@\"\n"                           \
	"\t\tif grep -q '" RULE_ANNOTATION "' \"$word/config.json\"; then\n"               \
	"\t\t\techo '{\"level\": \"error\", \"msg\": \"" RULES_NEED_US "\"}' >>\"$log\"\n" \
	"\t\t\texit 1\n"                                                                   \
	"\t\tfi ;;\n"                                                                      \
	"\tesac\n"                                                                         \
	"\tflag=$word\n"                                                                   \
	"done\n"                                                                           \
	"exec %s \"$@\"\n"

static char *given_config, *given_ports;

static const GOptionEntry options[] = {
	{ "containerd-config", 0, 0, G_OPTION_ARG_FILENAME, &given_config,
	  "For kubernetes: the node's config.toml, if it cannot be found", "FILE" },
	{ "host-ports", 0, 0, G_OPTION_ARG_STRING, &given_ports,
	  "For kubernetes: open these hostPorts of switched pods on the host", "PORT[-LAST],..." },
	{ 0 },
};

/* What the last set-up has noted, or NULL. */
static char *recall(const char *key)
{
	g_autoptr(GKeyFile) record = g_key_file_new();

	g_key_file_load_from_file(record, place(RECORD), G_KEY_FILE_NONE, NULL);
	return g_key_file_get_string(record, GROUP, key, NULL);
}

static bool note(const char *const *pairs, GError **error)
{
	g_autoptr(GKeyFile) record = g_key_file_new();
	g_autofree char *text = NULL;

	for (; *pairs; pairs += 2)
		g_key_file_set_string(record, GROUP, pairs[0], pairs[1]);
	text = g_key_file_to_data(record, NULL, NULL);
	return files_write(place(RECORD), text, error);
}

static bool write_wrapper(const char *name, const char *kube, const char *scope, const char *ports,
			  const char *runtime, GError **error)
{
	g_autofree char *program = g_shell_quote(kube), *real = g_shell_quote(runtime);
	g_autofree char *folder = g_shell_quote(g_get_user_runtime_dir());
	g_autofree char *ranges = g_shell_quote(ports);
	g_autofree char *flags =
		g_strdup_printf("--runtime-dir=%s --host-ports=%s%s", folder, ranges, scope);
	g_autofree char *text = g_strdup_printf(SCRIPT, program, flags, real, real);

	return files_write_script(place(name), text, error);
}

/* Sets *text to NULL if there is no such file. */
static bool read_original(const char *config, char **text, GError **error)
{
	g_autofree char *now = NULL;

	if (!files_read(config, &now, error))
		return false;
	*text = now ? containerd_take_out(now, error) : NULL;
	if (now && !*text)
		g_prefix_error(error, "cannot use %s: ", config);
	return !now || *text;
}

static char *choose_config(GError **error)
{
	g_autofree char *earlier = recall("config");
	g_autofree char *given = given_config ? g_canonicalize_filename(given_config, NULL) : NULL;

	if (given && !g_utf8_validate(given, -1, NULL))
		fail(error, "bad --containerd-config: its path is not UTF-8");
	else if (given && earlier && *earlier && !g_str_equal(given, earlier))
		fail(error, "%s is set up already: undo that first", earlier);
	else if (given)
		return g_steal_pointer(&given);
	else
		return earlier && *earlier ? g_steal_pointer(&earlier) : node_find_config(error);
	return NULL;
}

static void explain(const char *config, bool always, const char *ports)
{
	printf("Added a runtime to %s.\n", config);
	if (node_is_outdated(config))
		puts("Restart the node's containerd for this to take effect. Its pods keep running.");
	puts(always ?
		     "Every new pod is switched, unless it is privileged or has the annotation\n"
		     "bypass4netns: \"false\"." :
		     "A new pod is switched if it has the annotation bypass4netns: \"true\", or a\n"
		     "RuntimeClass with the handler " RUNTIME_CLASS ".");
	if (*ports)
		printf("A switched pod's hostPorts %s are open on this host.\n", ports);
	puts("For connections between nodes, see bypass4netns-kubernetes(7).");
}

static bool apply(G_GNUC_UNUSED const char *hook, bool always, GError **error)
{
	g_autofree char *ports = given_ports ? g_strdup(given_ports) : recall("host-ports");
	g_autofree char *listener = NULL, *kube = NULL, *config = NULL;
	g_autofree char *original = NULL, *edited = NULL, *runtime = NULL;

	ports = ports ? g_strstrip(ports) : g_strdup("");
	if (!host_ports_check(ports, error) || !(listener = launch_get_listener(error)) ||
	    !(kube = system_find_program("b4ns-kube", error)) || !(config = choose_config(error)) ||
	    !read_original(config, &original, error))
		return false;
	if (!original)
		return fail(error, "cannot use %s: there is no such file", config);
	edited = containerd_put_in(original, place(DEFAULT_SCRIPT), place(CLASS_SCRIPT), &runtime,
				   error);
	if (!edited) {
		g_prefix_error(error, "cannot use %s: ", config);
		return false;
	}
	/* The script would run itself without end. */
	if (g_str_has_prefix(runtime, place(NULL)))
		return fail(error, "cannot use %s: it names %s outside b4nsctl's lines", config,
			    runtime);
	/* The node is in a network namespace from which the wrapper cannot start the daemon. */
	if (!files_make_folder(place(NULL), place(NULL), error) ||
	    !write_wrapper(DEFAULT_SCRIPT, kube, always ? " --always" : "", ports, runtime,
			   error) ||
	    !write_wrapper(CLASS_SCRIPT, kube, " --all", ports, runtime, error) ||
	    !note(PATH("config", config, "program", kube, "runtime", runtime, "host-ports", ports,
		       "always", always ? "true" : "false"),
		  error) ||
	    !files_write(config, edited, error) || !launch_daemon(listener, true, error))
		return false;
	explain(config, always, ports);
	return true;
}

/* containerd remembers a container's runtime by its path, and needs it to stop the container. */
static bool leave_scripts(const char *config, GError **error)
{
	g_autofree char *runtime = recall("runtime"), *real = g_shell_quote(runtime);
	g_autofree char *text = g_strdup_printf(SCRIPT_HEAD "exec %s \"$@\"\n", real);

	if (!files_write_script(place(DEFAULT_SCRIPT), text, error) ||
	    !files_write_script(place(CLASS_SCRIPT), text, error) ||
	    !note(PATH("former-config", config, "runtime", runtime), error))
		return false;
	printf("No new container is switched. The running node still needs two scripts in %s:\n"
	       "to remove those, run this command again once it has stopped.\n",
	       place(NULL));
	return true;
}

static bool undo(GError **error)
{
	g_autofree char *config = recall("config"), *former = recall("former-config");
	g_autofree char *original = NULL;

	if (!config && !former) {
		puts("Kubernetes was not set up.");
		return true;
	}
	if (config && (!read_original(config, &original, error) ||
		       (original && !files_write(config, original, error))))
		return false;
	if (config)
		printf("%s is as it was.\n", config);
	if (node_is_running(config ? config : former))
		return leave_scripts(config ? config : former, error);
	return files_remove(place(DEFAULT_SCRIPT), error) &&
	       files_remove(place(CLASS_SCRIPT), error) && files_remove(place(RECORD), error) &&
	       files_remove_folders(place(NULL), error);
}

static bool is_always(void)
{
	g_autofree char *always = recall("always");

	return !g_strcmp0(always, "true");
}

static bool is_in_use(void)
{
	g_autofree char *config = recall("config"), *found = config ? NULL : node_find_config(NULL);

	return config || found;
}

static const char *check(GError **error)
{
	g_autofree char *config = recall("config"), *kube = recall("program"), *text = NULL;

	if (!config || !launch_check(error) || !files_read(config, &text, error))
		return NULL;
	if (!text || !strstr(text, "/" DEFAULT_SCRIPT))
		fail(error, "%s no longer has our runtime", config);
	else if (!kube || !g_file_test(kube, G_FILE_TEST_IS_EXECUTABLE) ||
		 !g_file_test(place(DEFAULT_SCRIPT), G_FILE_TEST_IS_EXECUTABLE))
		fail(error, "b4ns-kube or its script is no longer where the set-up had it");
	else if (node_is_outdated(config))
		fail(error, "containerd must be restarted, since its settings have changed");
	else
		return is_always() ? "set up, for every pod" : "set up, for pods that ask";
	return NULL;
}

const struct engine kubernetes_engine = {
	"kubernetes",		"kubelet", apply, undo, check, is_always, .options = options,
	.is_in_use = is_in_use,
};
