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
		    (!stored.id && !storage_look_up(spec, &stored)))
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
static pid_t find_owner(const struct start *start)
{
	const char *namespace = spec_get_namespace(&start->reservation.spec, "network");

	return namespace && g_str_has_prefix(namespace, "/proc/") ?
		       (pid_t)strtol(namespace + strlen("/proc/"), NULL, 10) :
		       0;
}

/* A pod's ports can be ours only while nothing that we do not see might listen on them. */
static bool add_ports(struct start *start, GError **error)
{
	struct network *network = start->data;
	pid_t owner = find_owner(start);
	g_autofree char *id = g_strdup_printf("podman-%d", owner), *settings = NULL;

	if (!network || !network->ports || !*network->ports || (owner && network->taken))
		return true;
	if (!start->leaves_ports && (!owner || (!network->occupied && pods_is_infra(owner))) &&
	    !forwarder_release(network, error))
		return false;
	if (!network->taken) {
		if (!start->leaves_ports) {
			g_strfreev(start->reservation.slow_ports);
			start->reservation.slow_ports = g_strdupv(network->ports);
		}
		return true;
	}
	settings = reservation_format_ports(network->ports);
	if (owner)
		return reservation_publish_network(id, owner, owner, settings, network->slow_ports,
						   error);
	reservation_add_settings(&start->reservation, settings);
	return true;
}

static void add_own_hook(struct spec *spec, const char *command, const char *argument)
{
	g_autofree char *self = process_find_self();
	g_autofree char *variable = g_strconcat("XDG_RUNTIME_DIR=", g_get_user_runtime_dir(), NULL);

	spec_add_hook(spec, PATH(self, command, argument), PATH(variable));
}

/* Leaves marks for the next start of the container whose network this one has joined. */
static bool join(const struct start *start, struct network *network, const char *folder,
		 bool keeps_ports, GError **error)
{
	if (keeps_ports)
		pods_mark(folder, PODS_KEEPS_PORTS, start->reservation.id);
	if (start->choice == CHOICE_SWITCH && start->is_supervised && !start->leaves_ports &&
	    pods_is_infra(find_owner(start)))
		pods_mark(folder, PODS_HAS_ASKED, start->reservation.id);
	network->occupied = !network->taken;
	if (network->ports && *network->ports)
		network_set_shared(network, network->taken);
	return network_save(network, error);
}

static bool decide(struct start *start, GError **error)
{
	struct spec *spec = &start->reservation.spec;
	const char *namespace = spec_get_namespace(spec, "network");
	g_autoptr(network_t) network = network_open(namespace, false);
	pid_t owner = find_owner(start);
	g_autofree char *folder = owner ? pods_find_folder(owner) : g_strdup(start->bundle);
	bool is_kept = pods_has_mark(folder, PODS_KEEPS_PORTS);
	/* Whose a pod's ports will be depends on its members, which have yet to come. */
	bool defers = start->scope == SCOPE_ALWAYS && pods_is_infra_spec(spec);

	if (!namespace || defers)
		start->scope = SCOPE_ANNOTATED;
	/* A pod's ports must be ours before a member that does not ask can listen on them. */
	if (namespace && !owner && !is_kept && pods_has_mark(folder, PODS_HAS_ASKED))
		start->scope = SCOPE_ALL;
	start->engine = "podman";
	start->may_start_daemon = true;
	start->shares_our_ports = network && network->taken;
	start->ports_stay = is_kept ? "a container in its network can write firewall rules or "
				      "capture packets" :
				      NULL;
	/* A new namespace gets its forwarder later, and a pod's members may bring ports of their
	 * own. */
	start->has_no_ports = namespace && *namespace && !owner && !pods_is_infra_spec(spec) &&
			      !(network && network->ports && *network->ports);
	start->has_no_uplink = !namespace || (!*namespace && !spec_get_namespace(spec, "user") &&
					      !pods_is_infra_spec(spec));
	start->add_ports = add_ports;
	start->data = network;
	start->reservation.slow_ports = network ? g_strdupv(network->slow_ports) : NULL;
	if (!check_image(spec, error) || !wrapper_decide(start, error))
		return false;
	/* Podman sets up such a network, and its forwarder, only after the runtime has made it. */
	if (start->is_supervised && !start->leaves_ports && namespace && !*namespace &&
	    spec_get_namespace(spec, "user"))
		add_own_hook(spec, "await-ports", NULL);
	if (network && owner && !join(start, network, folder, start->ports_stay && !is_kept, error))
		return false;
	return (defers && !start->is_supervised) || forwarder_settle(network, error);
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

bool podman_prepare(struct start *start, GError **error)
{
	adopt_environment();
	return decide(start, error);
}

int podman_precreate(enum scope scope)
{
	g_auto(start_t) start = { .scope = scope };
	struct spec *spec = &start.reservation.spec;
	g_autoptr(GError) error = NULL;
	g_auto(stored_t) stored = { 0 };

	if (!spec_read(spec, STDIN_FILENO, &error))
		cli_die(EXIT_USAGE, "bad config.json on stdin: %s", error->message);
	/* The daemon learns the true id at the hand-over, and finds the reservation by its token.
	 */
	if (!storage_look_up(spec, &stored))
		stored.id = g_strdup_printf("podman-%d", getpid());
	start.reservation.id = stored.id;
	start.reservation.name = stored.name;
	if (!podman_prepare(&start, &error))
		fail_later(spec, error->message);
	return fputs(spec->text->str, stdout) < 0 || fflush(stdout) != 0;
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
	network->waiting_pid = (int)json_get_number(state.root, "pid");
	if (!network_save(network, &error))
		cli_die(EXIT_FAILURE, "%s", error->message);
	return EXIT_SUCCESS;
}
