/*
 * containerd has no hook that may edit a config.json, so we are a runtime that does that and then
 * becomes the real one. That serves Docker, nerdctl and Kubernetes alike. Under RootlessKit we also
 * take over the ports of -p, just before the container starts.
 */
#include "runtime-wrapper.h"

#include <errno.h>
#include <unistd.h>

#include "api-proxy.h"
#include "common/cli.h"
#include "docker.h"
#include "json-edit.h"
#include "nerdctl-ports.h"
#include "reservation.h"
#include "rootlesskit.h"
#include "runtime.h"
#include "system.h"

/* In the bundle of a container whose ports are to be taken: a link to the runtime's pid file. */
#define PID_LINK "bypass4netns.pid"
#define NERDCTL_OWN_WAY "nerdctl/bypass4netns"

static bool mark_for_takeover(const char *bundle, const char *pid_file, GError **error)
{
	g_autofree char *path = g_build_filename(bundle, PID_LINK, NULL);

	return symlink(pid_file, path) == 0 ||
	       fail(error, "cannot make %s: %s", path, g_strerror(errno));
}

static bool create(char **argv, const char *id, GError **error)
{
	const char *bundle = system_find_flag(argv, "--bundle");
	const char *pid_file = system_find_flag(argv, "--pid-file");
	g_auto(spec_t) spec = { 0 };
	g_auto(reservation_t) reservation = { &spec, id };
	enum choice choice;

	if (!spec_read_bundle(&spec, bundle, error) || !spec_get_choice(&spec, &choice, error) ||
	    (choice == CHOICE_OPT_OUT && !reservation_check_opt_out(&choice, false, error)))
		return false;
	if (choice == CHOICE_OPT_OUT)
		return true;
	if (spec_get_annotation(&spec, NERDCTL_OWN_WAY) &&
	    json_find_string(spec.root, PATH("linux", "seccomp", "listenerPath")))
		return fail(error, "with this runtime, leave out the annotation " NERDCTL_OWN_WAY);
	reservation.name = spec_get_annotation(&spec, "nerdctl/name");
	reservation.killable = runtime_takes_wait_killable(argv[0]);
	if (!reservation_begin(&reservation, choice, false, error) ||
	    !reservation_finish(&reservation, error) || !spec_write_bundle(&spec, bundle, error))
		return false;
	if (reservation.leaves_ports || !*pid_file || !g_getenv(ROOTLESSKIT_FOLDER) ||
	    g_strcmp0(spec_get_namespace(&spec, "network"), "") != 0)
		return true;
	return mark_for_takeover(bundle, pid_file, error);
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
	/* nerdctl never opens a port again while the container runs. */
	if (is_nerdctl || !takeover->forwards->len)
		return takeover_carry_out(takeover, rootlesskit, error);
	return api_proxy_take(takeover, error);
}

/* "start" is not told the bundle, but containerd keeps the runtime's log there. */
static bool start(char **argv, const char *id, GError **error)
{
	g_autofree char *bundle = g_path_get_dirname(system_find_flag(argv, "--log"));
	g_autofree char *path = g_build_filename(bundle, PID_LINK, NULL), *pid = NULL;
	g_auto(spec_t) spec = { 0 };

	return !g_file_get_contents(path, &pid, NULL, NULL) ||
	       (spec_read_bundle(&spec, bundle, error) &&
		take_ports(&spec, id, (pid_t)strtol(pid, NULL, 10), error));
}

int runtime_wrapper_main(char **argv)
{
	guint count = g_strv_length(argv);
	const char *id = argv[count - 1];
	g_autoptr(GError) error = NULL;

	/* Only the commands that make a container have a bundle. */
	if (*system_find_flag(argv, "--bundle"))
		create(argv, id, &error);
	else if (count > 2 && g_str_equal(argv[count - 2], "start"))
		start(argv, id, &error);
	if (error)
		runtime_refuse(argv, error->message);
	execvp(argv[0], argv);
	cli_die(EXIT_FAILURE, "cannot run %s: %s", argv[0], g_strerror(errno));
}
