/* b4ns-kube: the runtime of a node's containerd. It edits config.json, then runs the real one. */
#include <errno.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/client.h"
#include "host-ports.h"
#include "json-edit.h"
#include "launch.h"
#include "reservation.h"
#include "runtime.h"
#include "system.h"

#define CRI "io.kubernetes.cri."

enum { HTTP_CONFLICT = 409 };

static struct {
	gboolean always;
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
static bool confine_annotations(struct spec *spec, GError **error)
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
		if ((!*key || g_str_equal(key, ".switch")) && spec_says(spec, name, "true"))
			spec_remove_annotation(spec, name);
	}
	return true;
}

/* The node's own stack may be forwarding the port, and then it goes on doing so. */
static bool is_taken(const struct reservation *reservation, const char *setting)
{
	g_autoptr(JsonObject) request = json_object_new(), answer = NULL;
	g_autoptr(GError) error = NULL;

	json_object_set_string_member(request, "id", reservation->id);
	json_object_set_string_member(request, "metadata", setting);
	json_object_set_int_member(
		request, "netns",
		(gint64)system_inode(spec_get_namespace(reservation->spec, "network")));
	answer = client_request(reservation->listener, "POST", "/v1/reservations", request, &error);
	return error && error->code == HTTP_CONFLICT;
}

static void add_settings(struct reservation *reservation)
{
	g_auto(GStrv) ports = host_ports_list(get_cri(reservation->spec, CRI "sandbox-id"),
					      reservation->leaves_ports ? "" : flags.host_ports);
	GString *text = g_string_new(NULL);

	g_string_printf(text, "accept-traps pid-namespace=%" G_GUINT64_FORMAT " ",
			system_inode("/proc/self/ns/pid"));
	for (GStrv port = ports; *port; port++) {
		g_autofree char *setting = g_strconcat("publish=", *port, " ", NULL);

		if (!is_taken(reservation, setting))
			g_string_append(text, setting);
	}
	g_string_append(text, reservation->metadata);
	g_free(reservation->metadata);
	reservation->metadata = g_string_free(text, FALSE);
	reservation->traps |= B4NS_TRAPS_ACCEPTS;
}

static bool find_daemon(GError **error)
{
	g_autofree char *listener = launch_get_listener(error);

	return listener && (launch_daemon(listener, false, NULL) ||
			    fail(error,
				 "no daemon is listening on %s: run 'b4nsctl setup kubernetes' on "
				 "the node's host",
				 listener));
}

static bool supervise(struct spec *spec, enum choice choice, char **argv, GError **error)
{
	g_autofree char *name = g_strconcat(get_cri(spec, CRI "sandbox-namespace"), "/",
					    get_cri(spec, CRI "sandbox-name"), NULL);
	g_auto(reservation_t) reservation = { spec, argv[g_strv_length(argv) - 1], name };

	if (!confine_annotations(spec, error) ||
	    !reservation_begin(&reservation, choice, false, error))
		return false;
	add_settings(&reservation);
	reservation.killable = runtime_takes_wait_killable(argv[0]);
	return reservation_finish(&reservation, error) &&
	       spec_write_bundle(spec, system_find_flag(argv, "--bundle"), error);
}

static bool prepare(char **argv, GError **error)
{
	g_auto(spec_t) spec = { 0 };
	enum choice choice;

	if (!spec_read_bundle(&spec, system_find_flag(argv, "--bundle"), error))
		return false;
	if (!can_be_switched(&spec))
		return true;
	if (!spec_get_choice(&spec, &choice, error))
		return false;
	/* A filter has one listener, so a pod that has its own and has not asked is left alone. */
	if (choice == CHOICE_NONE &&
	    (!flags.always ||
	     json_find_string(spec.root, PATH("linux", "seccomp", "listenerPath"))))
		return true;
	if (choice == CHOICE_OPT_OUT && !flags.always)
		return true;
	if (!find_daemon(error) ||
	    (choice == CHOICE_OPT_OUT && !reservation_check_opt_out(&choice, false, error)))
		return false;
	return choice == CHOICE_OPT_OUT || supervise(&spec, choice, argv, error);
}

int main(int argc, char **argv)
{
	const GOptionEntry entries[] = {
		{ "always", 0, 0, G_OPTION_ARG_NONE, &flags.always,
		  "Switch pods that have no annotation too", NULL },
		{ "host-ports", 0, 0, G_OPTION_ARG_STRING, &flags.host_ports,
		  "Serve these hostPorts on the host", "PORT[-LAST],..." },
		{ "runtime-dir", 0, 0, G_OPTION_ARG_FILENAME, &flags.runtime_dir,
		  "The daemon's XDG_RUNTIME_DIR", "DIR" },
		{ 0 },
	};
	GOptionContext *parser = g_option_context_new("RUNTIME [ARGUMENT...]");
	g_auto(GStrv) environment = g_get_environ();
	g_autoptr(GError) error = NULL;

	g_set_prgname("b4ns-kube");
	g_option_context_set_summary(parser, "Has a Kubernetes node's pods switched. "
					     "'b4nsctl setup kubernetes' makes containerd run it.");
	g_option_context_set_description(parser,
					 "See b4ns-kube(1) and bypass4netns-kubernetes(7).");
	g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse(parser, &argc, &argv);
	if (argc < 2)
		cli_die(EXIT_USAGE, "no runtime is given; see --help");
	flags.host_ports = flags.host_ports ? flags.host_ports : "";
	if (!host_ports_check(flags.host_ports, &error))
		cli_die(EXIT_USAGE, "%s", error->message);
	if (flags.runtime_dir)
		g_setenv("XDG_RUNTIME_DIR", flags.runtime_dir, TRUE);
	argv++;
	if (*system_find_flag(argv, "--bundle") && !prepare(argv, &error))
		runtime_refuse(argv, error->message);
	execvpe(argv[0], argv, environment);
	cli_die(EXIT_FAILURE, "cannot run %s: %s", argv[0], g_strerror(errno));
}
