/* b4ns-kube: the runtime of a node's containerd. It edits config.json, then runs the real one. */
#include "common/cli.h"
#include "host-ports.h"
#include "json-edit.h"
#include "system.h"
#include "wrapper.h"

#define CRI "io.kubernetes.cri."

static struct {
	gboolean always, all;
	char *host_ports, *runtime_dir;
} flags;

static const char *get_cri(const struct spec *spec, const char *name)
{
	return json_get_text(json_find_object(spec->root, PATH("annotations")), name);
}

/* The pause container makes no connection, and a pod with hostNetwork is the node itself. */
static bool can_be_switched(const struct spec *spec)
{
	guint64 network = system_inode(spec_get_namespace(spec, "network"));

	return g_str_equal(get_cri(spec, CRI "container-type"), "container") && network &&
	       network != system_inode("/proc/self/ns/net");
}

/* Whoever writes a manifest is not the node's owner, whose settings an annotation would override.
 */
static bool confine_annotations(struct spec *spec, enum scope *scope, GError **error)
{
	g_autoptr(GList) names = spec_list_annotations(spec);

	for (const GList *item = names; item; item = item->next) {
		g_autofree char *name = g_strdup(item->data);
		const char *key = name + strlen(ANNOTATION);

		if (g_str_equal(key, ".publish") || g_str_equal(key, ".p"))
			return fail(error, "a pod cannot have the annotation %s: use a hostPort",
				    name);
		if (g_str_equal(key, ".udp") && !spec_says(spec, name, "false"))
			return fail(error,
				    "a pod cannot have the annotation %s: only the node's owner "
				    "can turn that on",
				    name);
		if ((!*key || g_str_equal(key, ".switch")) && spec_says(spec, name, "true")) {
			spec_remove_annotation(spec, name);
			*scope = SCOPE_ALL;
		}
	}
	return true;
}

static bool add_settings(struct start *start, G_GNUC_UNUSED GError **error)
{
	g_autofree char *words = g_strdup_printf("accept-traps pid-namespace=%" G_GUINT64_FORMAT,
						 system_inode("/proc/self/ns/pid"));

	reservation_add_settings(&start->reservation, words);
	return true;
}

/*
 * The hostPorts are not reserved. The node's own stack may be forwarding one, and at the hand-over
 * the daemon passes over a port that is taken.
 */
static void add_ports(struct spec *spec, GStrv ports)
{
	const char *const *path = PATH("linux", "seccomp", "listenerMetadata");
	g_autofree char *quoted = json_edit_get(spec->text, path);
	g_autoptr(GString) text = g_string_new("\"");

	for (; *ports; ports++)
		g_string_append_printf(text, "publish=%s ", *ports);
	json_edit_set(spec->text, path, g_string_append(text, quoted + 1)->str);
}

static bool prepare(struct start *start, GError **error)
{
	struct spec *spec = &start->reservation.spec;
	g_autofree char *name = g_strconcat(get_cri(spec, CRI "sandbox-namespace"), "/",
					    get_cri(spec, CRI "sandbox-name"), NULL);
	g_auto(GStrv) ports = NULL;

	if (!can_be_switched(spec))
		return true;
	/* A filter has one listener, so a pod that has its own and has not asked is left alone. */
	if (json_find_string(spec->root, PATH("linux", "seccomp", "listenerPath")))
		start->scope = SCOPE_ANNOTATED;
	/* The owner has given us these ports, and no other way leads to them. */
	ports = host_ports_list(get_cri(spec, CRI "sandbox-id"), flags.host_ports);
	if (*ports && start->scope == SCOPE_ALWAYS)
		start->scope = SCOPE_ALL;
	start->reservation.name = start->note_key = name;
	start->engine = "kubernetes";
	/* By default a pod has no seccomp profile. */
	start->usual = GRANT_NET_RAW | GRANT_UNCONFINED | GRANT_IO_URING;
	start->was_given_ports = true;
	start->add_ports = add_settings;
	if (!confine_annotations(spec, &start->scope, error) || !wrapper_decide(start, error))
		return false;
	if (start->is_supervised && !start->leaves_ports)
		add_ports(spec, ports);
	return true;
}

int main(int argc, char **argv)
{
	const GOptionEntry entries[] = {
		{ "always", 0, 0, G_OPTION_ARG_NONE, &flags.always,
		  "Switch pods that have no annotation too, unless they are privileged", NULL },
		{ "all", 0, 0, G_OPTION_ARG_NONE, &flags.all, "Switch privileged ones as well",
		  NULL },
		{ "host-ports", 0, 0, G_OPTION_ARG_STRING, &flags.host_ports,
		  "Serve these hostPorts on the host", "PORT[-LAST],..." },
		{ "runtime-dir", 0, 0, G_OPTION_ARG_FILENAME, &flags.runtime_dir,
		  "The daemon's XDG_RUNTIME_DIR", "DIR" },
		{ 0 },
	};
	GOptionContext *parser = g_option_context_new("RUNTIME [ARGUMENT...]");
	g_auto(GStrv) environment = g_get_environ();
	g_autoptr(GError) error = NULL;
	enum scope scope;

	g_set_prgname("b4ns-kube");
	g_option_context_set_summary(parser, "Has a Kubernetes node's pods switched. "
					     "'b4nsctl setup kubernetes' makes containerd run it.");
	g_option_context_set_description(parser, "See bypass4netns-kubernetes(7).");
	g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse(parser, &argc, &argv);
	if (argc < 2)
		cli_die(EXIT_USAGE, "no runtime is given; see --help");
	flags.host_ports = flags.host_ports ? flags.host_ports : "";
	if (!host_ports_check(flags.host_ports, &error))
		cli_die(EXIT_USAGE, "%s", error->message);
	if (flags.runtime_dir)
		g_setenv("XDG_RUNTIME_DIR", flags.runtime_dir, TRUE);
	scope = flags.always ? SCOPE_ALWAYS : SCOPE_ANNOTATED;
	wrapper_run(argv + 1, environment, flags.all ? SCOPE_ALL : scope, prepare);
}
