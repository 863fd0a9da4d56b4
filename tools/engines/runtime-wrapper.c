/*
 * Docker's and nerdctl's containers. containerd has no hook that may edit a config.json, so we are
 * their runtime. The ports of -p move to the daemon later, just before the container starts.
 */
#include "runtime-wrapper.h"

#include <errno.h>
#include <unistd.h>

#include "api-proxy.h"
#include "docker.h"
#include "json-edit.h"
#include "network.h"
#include "rootlesskit.h"
#include "runtime.h"
#include "system.h"

/* In the bundle of a container whose ports are to be taken: a link to the runtime's pid file. */
#define PID_LINK "bypass4netns.pid"
#define NERDCTL_OWN_WAY "nerdctl/bypass4netns"

static bool mark_for_takeover(struct start *start, GError **error)
{
	g_autofree char *path = g_build_filename(start->bundle, PID_LINK, NULL);

	if (start->leaves_ports || !*start->pid_file || !g_getenv(ROOTLESSKIT_FOLDER) ||
	    g_strcmp0(spec_get_namespace(&start->reservation.spec, "network"), "") != 0)
		return true;
	return symlink(start->pid_file, path) == 0 ||
	       fail(error, "cannot make %s: %s", path, g_strerror(errno));
}

static bool prepare(struct start *start, GError **error)
{
	const struct spec *spec = &start->reservation.spec;
	g_autoptr(network_t) joined = network_open(spec_get_namespace(spec, "network"), false);
	g_autofree char *name = docker_find_name(spec);

	if (spec_get_annotation(spec, NERDCTL_OWN_WAY) && !spec_says(spec, ANNOTATION, "false") &&
	    json_find_string(spec->root, PATH("linux", "seccomp", "listenerPath")))
		return fail(error, "with this runtime, leave out the annotation " NERDCTL_OWN_WAY);
	start->reservation.name = name ? name : spec_get_annotation(spec, "nerdctl/name");
	start->has_no_ports =
		!g_strcmp0(spec_get_namespace(spec, "network"), "") && docker_has_no_ports(spec);
	start->engine = spec_get_annotation(spec, NERDCTL_FOLDER) ? "nerdctl" : "docker";
	/* Before Docker 25, the default profile allows io_uring. */
	start->usual = GRANT_NET_RAW | (docker_was_given_profile(spec) ? 0 : GRANT_IO_URING);
	start->shares_our_ports = joined && joined->taken;
	start->add_ports = mark_for_takeover;
	return wrapper_decide(start, error);
}

/* For the containers that join this network later. */
static void note_taken(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", pid);
	g_autoptr(network_t) network = network_open(path, true);

	if (!network)
		return;
	network->taken = true;
	network_save(network, NULL);
}

static bool take_ports(const struct spec *spec, const char *id, pid_t pid, GError **error)
{
	g_autofree char *rootlesskit = rootlesskit_find();
	bool is_nerdctl = spec_get_annotation(spec, NERDCTL_FOLDER) != NULL;
	g_autoptr(GArray) mappings =
		is_nerdctl ? nerdctl_list_mappings(spec) : docker_list_mappings(pid);
	g_autoptr(takeover_t) takeover = NULL;

	if (!is_nerdctl && !mappings->len && docker_has_gateway(pid))
		docker_add_requested(mappings, spec);
	if (!mappings->len || !rootlesskit)
		return true;
	takeover = takeover_new(id, pid, mappings, rootlesskit);
	/* The daemon serves no port of a container that has no way out. */
	if (!docker_has_gateway(pid))
		takeover_give_up(takeover);
	if (takeover->forwards->len)
		note_taken(pid);
	/* nerdctl never opens a port again while the container runs, and pasta does so unasked. */
	if (is_nerdctl || takeover->is_implicit || !takeover->forwards->len)
		return takeover_carry_out(takeover, rootlesskit, error);
	return api_proxy_take(takeover, error);
}

/* "start" is not told the bundle, but containerd keeps the runtime's log there. */
static bool before_start(char **argv, const char *id, GError **error)
{
	g_autofree char *bundle = g_path_get_dirname(system_find_flag(argv, "--log"));
	g_autofree char *path = g_build_filename(bundle, PID_LINK, NULL), *pid = NULL;
	g_auto(spec_t) spec = { 0 };

	return !g_file_get_contents(path, &pid, NULL, NULL) ||
	       (spec_read_bundle(&spec, bundle, error) &&
		take_ports(&spec, id, (pid_t)strtol(pid, NULL, 10), error));
}

void runtime_wrapper_main(char **argv, enum scope scope)
{
	guint count = g_strv_length(argv);
	g_autoptr(GError) error = NULL;

	if (count > 2 && g_str_equal(argv[count - 2], "start") &&
	    !before_start(argv, argv[count - 1], &error))
		runtime_refuse(argv, error->message);
	wrapper_run(argv, environ, scope, prepare);
}
