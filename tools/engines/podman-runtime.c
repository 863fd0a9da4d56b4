/*
 * What a precreate hook cannot do. It is not told which runtime will start the container, so the
 * part of the profile that depends on that is added here. And it is not run for a build's steps.
 */
#include "podman-runtime.h"

#include <errno.h>
#include <unistd.h>

#include "common/cli.h"
#include "forwarder.h"
#include "json-edit.h"
#include "launch.h"
#include "reservation.h"
#include "runtime.h"

#include "system.h"

#define BUILD_PREFIX "buildah-"

/*
 * Buildah waits ten seconds for any process that a step leaves behind, so we must not start the
 * daemon here. A step that joins a network, or stays in the host's, has nothing to gain.
 */
static bool switch_build(struct spec *spec, const char *runtime, const char *bundle, const char *id,
			 GError **error)
{
	g_auto(reservation_t) reservation = { spec, id, "build" };

	if (g_strcmp0(spec_get_namespace(spec, "network"), "") != 0)
		return true;
	reservation.killable = runtime_takes_wait_killable(runtime);
	return reservation_begin(&reservation, CHOICE_NONE, false, error) &&
	       reservation_finish(&reservation, error) && spec_write_bundle(spec, bundle, error);
}

static bool finish_container(struct spec *spec, const char *runtime, const char *bundle,
			     GError **error)
{
	g_autofree char *listener = launch_get_listener(NULL);
	g_autoptr(network_t) network = network_open(spec_get_namespace(spec, "network"), false);

	/* If the hook has not run after all, the forwarder must get its ports back. */
	if (!forwarder_settle(network, error))
		return false;
	if (!listener ||
	    g_strcmp0(json_find_string(spec->root, PATH("linux", "seccomp", "listenerPath")),
		      listener) != 0 ||
	    !runtime_takes_wait_killable(runtime))
		return true;
	return spec_set_killable(spec, error) && spec_write_bundle(spec, bundle, error);
}

void podman_run_runtime(char **argv)
{
	const char *bundle = system_find_flag(argv, "--bundle"),
		   *id = argv[g_strv_length(argv) - 1];
	g_autoptr(GError) error = NULL;
	g_auto(spec_t) spec = { 0 };

	/* A bundle that cannot be read is for the runtime to complain of. */
	if (*bundle && spec_read_bundle(&spec, bundle, NULL)) {
		if (!g_str_has_prefix(id, BUILD_PREFIX)) {
			if (!finish_container(&spec, argv[0], bundle, &error))
				cli_die(EXIT_FAILURE, "%s", error->message);
		} else if (!switch_build(&spec, argv[0], bundle, id, &error)) {
			cli_say(B4NS_LOG_WARNING, "this step takes the slow path: %s",
				error->message);
		}
	}
	execvp(argv[0], argv);
	cli_die(EXIT_FAILURE, "cannot run %s: %s", argv[0], g_strerror(errno));
}
