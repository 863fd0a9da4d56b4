/*
 * Podman does not tell a hook which runtime will start the container. It tells conmon, so the part
 * of the profile that depends on the runtime is added on the way there.
 */
#include "conmon.h"

#include <errno.h>
#include <unistd.h>

#include "common/cli.h"
#include "containers-conf.h"
#include "launch.h"
#include "runtime.h"
#include "spec.h"
#include "system.h"

static bool edit_bundle(const char *bundle, const char *runtime, GError **error)
{
	g_autofree char *listener = launch_get_listener(NULL);
	g_autoptr(profile_t) profile = NULL;
	g_auto(spec_t) spec = { 0 };

	/* A bundle that cannot be read is for the runtime to complain of. */
	if (!listener || !spec_read_bundle(&spec, bundle, NULL) ||
	    g_strcmp0(json_find_string(spec.root, PATH("linux", "seccomp", "listenerPath")),
		      listener) != 0 ||
	    !runtime_takes_wait_killable(runtime))
		return true;
	profile = spec_get_profile(&spec, error);
	if (!profile)
		return false;
	b4ns_oci_profile_set_killable(profile, B4NS_OCI_KILLABLE_ALWAYS);
	return spec_set_profile(&spec, profile, error) && spec_write_bundle(&spec, bundle, error);
}

void conmon_wrap(char **argv)
{
	const char *bundle = system_find_flag(argv, "-b");
	g_autoptr(GError) error = NULL;

	/* Podman 4 gives conmon no XDG_CONFIG_HOME, but runs it by the path that we set. */
	containers_conf_infer_folder(argv[0], PODMAN_HELPERS "/conmon");
	argv[0] = containers_conf_find_real(CONMON_PATHS, "conmon", &error);
	if (!argv[0] ||
	    (*bundle && !g_strv_contains((const char *const *)argv, "--exec-process-spec") &&
	     !edit_bundle(bundle, system_find_flag(argv, "-r"), &error)))
		cli_die(EXIT_FAILURE, "%s", error->message);
	execv(argv[0], argv);
	cli_die(EXIT_FAILURE, "cannot run %s: %s", argv[0], g_strerror(errno));
}
