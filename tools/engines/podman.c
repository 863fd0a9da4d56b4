/*
 * Prepares Podman's containers. It sees every container, since one that has not opted in may yet
 * join the network of one that has, and listen on a port that only we can serve now.
 */
#include "podman.h"

#include <stdio.h>
#include <unistd.h>

#include "common/cli.h"
#include "forwarder.h"
#include "json-edit.h"
#include "pods.h"
#include "reservation.h"
#include "runtime.h"
#include "storage.h"
#include "system.h"

/* Podman passes on little of its environment. What systemd meant for Podman must not reach the
 * daemon. */
static void adopt_environment(void)
{
	g_auto(GStrv) entries = process_read_words(getppid(), "environ");

	unsetenv("LISTEN_FDS");
	for (GStrv entry = entries; *entry; entry++) {
		g_auto(GStrv) pair = g_strsplit(*entry, "=", 2);

		if (pair[0] && pair[1] && *pair[1] && !g_str_has_prefix(pair[0], "LISTEN_") &&
		    !g_str_equal(pair[0], "NOTIFY_SOCKET"))
			setenv(pair[0], pair[1], true);
	}
}

/*
 * Podman 4.3 copies an image's annotations to the container. An image must not open host ports, so
 * its container runs only unswitched, and keeps of them only what the user may have given too. To
 * ask for switching opens nothing, and "podman build --annotation" puts that in an image.
 */
static bool check_image(struct spec *spec, GError **error)
{
	g_autoptr(GList) names = spec_list_annotations(spec);
	g_auto(stored_t) stored = { 0 };

	for (const GList *item = names; item; item = item->next) {
		const char *name = item->data;
		const char *value;

		if (g_str_equal(name, ANNOTATION) ||
		    (!stored.id && !storage_look_up(spec, &stored, NULL)))
			continue;
		value = json_find_string(stored.manifest, PATH("annotations", name));
		if (!value || g_strcmp0(value, spec_get_annotation(spec, name)) != 0)
			continue;
		if (!spec_says(spec, ANNOTATION, "false"))
			return fail(error,
				    "the image has the annotation %s=%s, which only you may give; "
				    "run it with --annotation " ANNOTATION "=false",
				    name, value);
		if (!g_str_has_suffix(name, "deny"))
			spec_remove_annotation(spec, name);
	}
	return true;
}

/* The process whose network the container joins, or 0 if the network is its own. */
static pid_t find_owner(const char *namespace)
{
	return namespace && g_str_has_prefix(namespace, "/proc/") ?
		       (pid_t)strtol(namespace + strlen("/proc/"), NULL, 10) :
		       0;
}

static void leave_ports(struct reservation *reservation, const struct network *network)
{
	g_strfreev(reservation->slow_ports);
	reservation->slow_ports = g_strdupv(network->ports);
}

/* A pod's ports can be ours only while nothing that we do not see might listen on them. */
static bool serve_pod(struct reservation *reservation, struct network *network, pid_t owner,
		      GError **error)
{
	g_autofree char *id = g_strdup_printf("podman-%d", owner);

	if (network->taken)
		return true;
	if (network->occupied || !pods_is_infra(owner) || reservation->leaves_ports) {
		network->occupied = true;
		leave_ports(reservation, network);
		return network_save(network, error);
	}
	return forwarder_release(network, error) &&
	       reservation_publish_network(id, owner, network->ports, network->slow_ports, error);
}

static bool serve_ports(struct reservation *reservation, struct network *network, pid_t owner,
			GError **error)
{
	if (!network || !network->ports || !*network->ports)
		return true;
	if (!forwarder_can_release(network)) {
		leave_ports(reservation, network);
		return true;
	}
	if (owner) {
		if (!serve_pod(reservation, network, owner, error))
			return false;
		network_set_shared(network, network->taken);
		return true;
	}
	if (reservation->leaves_ports)
		return true;
	reservation_add_ports(reservation, network->ports);
	return forwarder_release(network, error);
}

static void add_own_hook(struct spec *spec, const char *command, const char *argument)
{
	g_autofree char *self = process_find_self();
	g_autofree char *variable = g_strconcat("XDG_RUNTIME_DIR=", g_get_user_runtime_dir(), NULL);

	spec_add_hook(spec, PATH(self, command, argument), PATH(variable));
}

static bool supervise(struct spec *spec, const struct podman_start *start, enum choice choice,
		      struct network *network, GError **error)
{
	const char *namespace = spec_get_namespace(spec, "network");
	g_auto(reservation_t) reservation = { spec, start->id, start->name };
	g_auto(stored_t) stored = { 0 };

	if (!start->id) {
		if (!storage_look_up(spec, &stored, error))
			return false;
		reservation.id = stored.id;
		reservation.name = stored.name;
	}
	reservation.killable = start->runtime && runtime_takes_wait_killable(start->runtime);
	reservation.slow_ports = network ? g_strdupv(network->slow_ports) : NULL;
	if (!reservation_begin(&reservation, choice, true, error) ||
	    !serve_ports(&reservation, network, find_owner(namespace), error) ||
	    !reservation_finish(&reservation, error))
		return false;
	if (choice == CHOICE_SWITCH && !reservation.leaves_ports && network &&
	    pods_is_infra(find_owner(namespace)))
		pods_remember(find_owner(namespace), reservation.id);
	/* Podman sets up such a network, and its forwarder, only after the runtime has made it. */
	if (namespace && !*namespace && spec_get_namespace(spec, "user") &&
	    !reservation.leaves_ports)
		add_own_hook(spec, "await-ports", NULL);
	return true;
}

static bool decide(struct spec *spec, const struct podman_start *start, GError **error)
{
	const char *namespace = spec_get_namespace(spec, "network");
	g_autoptr(network_t) network = network_open(namespace, false);
	/* A pod's ports must be ours before a member that does not ask can listen on them. */
	bool by_default = namespace && (start->always || pods_has_asked(start->bundle));
	enum choice choice;

	if (!check_image(spec, error) || !spec_get_choice(spec, &choice, error) ||
	    (choice == CHOICE_OPT_OUT && by_default &&
	     !reservation_check_opt_out(&choice, true, error)))
		return false;
	if ((choice == CHOICE_NONE ? by_default : choice != CHOICE_OPT_OUT) ||
	    (network && network->taken))
		return supervise(spec, start, choice, network, error) &&
		       forwarder_settle(network, error);
	if (!network || !find_owner(namespace))
		return forwarder_settle(network, error);
	network->occupied = true;
	return network_save(network, error);
}

/*
 * Podman discards what a precreate hook prints, so the runtime must fail in our place. runc shows a
 * hook's stderr. crun shows only its path, so for crun the message is a second hook's path.
 */
static void fail_later(struct spec *spec, const char *cause)
{
	g_autofree char *line = g_strconcat("bypass4netns: ", cause, NULL);
	g_autofree char *message = g_utf8_make_valid(g_strdelimit(line, "\n\r", ' '), -1);

	add_own_hook(spec, "refuse", message);
	spec_add_hook(spec, PATH(message), NULL);
}

int podman_refuse(const char *message)
{
	g_auto(GStrv) runtime = process_read_words(getppid(), "cmdline");
	g_autoptr(GString) state = g_string_new(NULL);

	/* If crun could not write this, it would report that in place of the cause. */
	fd_read_all(STDIN_FILENO, state, SIZE_MAX);
	if (!*runtime || !g_str_has_suffix(*runtime, "runc"))
		return EXIT_SUCCESS;
	fputs(message, stderr);
	return EXIT_FAILURE;
}

bool podman_prepare(const struct podman_start *start, GError **error)
{
	g_autofree char *before = NULL;
	g_auto(spec_t) spec = { 0 };

	adopt_environment();
	if (!spec_read_bundle(&spec, start->bundle, error))
		return false;
	before = g_strdup(spec.text->str);
	return decide(&spec, start, error) && (g_str_equal(before, spec.text->str) ||
					       spec_write_bundle(&spec, start->bundle, error));
}

int podman_precreate(bool always)
{
	g_autoptr(GError) error = NULL;
	g_auto(spec_t) spec = { 0 };

	adopt_environment();
	if (!spec_read(&spec, STDIN_FILENO, &error))
		cli_die(EXIT_USAGE, "bad config.json on stdin: %s", error->message);
	if (!decide(&spec, &(struct podman_start){ always }, &error))
		fail_later(&spec, error->message);
	return fputs(spec.text->str, stdout) < 0 || fflush(stdout) != 0;
}

int podman_await_ports(void)
{
	g_autoptr(network_t) network = NULL;
	g_autoptr(GError) error = NULL;
	g_auto(spec_t) state = { 0 };
	g_autofree char *path = NULL;

	if (!spec_read(&state, STDIN_FILENO, &error))
		cli_die(EXIT_USAGE, "bad state on stdin: %s", error->message);
	path = g_strdup_printf("/proc/%d/ns/net", (int)json_get_number(state.root, "pid"));
	network = network_open(path, true);
	if (!network)
		cli_die(EXIT_FAILURE, "cannot make a note of %s", path);
	g_free(network->waiting);
	network->waiting = g_strdup(json_find_string(state.root, PATH("id")));
	network->waiting_pid = find_owner(path);
	if (!network_save(network, &error))
		cli_die(EXIT_FAILURE, "%s", error->message);
	return EXIT_SUCCESS;
}
