/*
 * Where Podman's containers reach us. A precreate hook is not told the runtime, is not run for a
 * build, and makes Podman spend milliseconds on a diff of what it has changed. So we come in front
 * of conmon, which every runtime's containers pass, and of the runtime, which a build's steps do.
 */
#include "podman-wrapper.h"

#include <errno.h>
#include <unistd.h>

#include "common/cli.h"
#include "containers-conf.h"
#include "helpers.h"
#include "podman.h"
#include "reservation.h"
#include "runtime.h"
#include "system.h"

#define BUILD_PREFIX "buildah-"

G_NORETURN static void become(char **argv, char **environment)
{
	execvpe(argv[0], argv, environment);
	cli_die(EXIT_FAILURE, "cannot run %s: %s", argv[0], g_strerror(errno));
}

static bool prepare_build(const struct podman_start *start, GError **error)
{
	g_auto(spec_t) spec = { 0 };
	g_auto(reservation_t) reservation = { &spec, start->id, "build" };

	if (!spec_read_bundle(&spec, start->bundle, error))
		return false;
	/* It joins another's network, or stays in the host's. */
	if (g_strcmp0(spec_get_namespace(&spec, "network"), "") != 0)
		return true;
	reservation.killable = runtime_takes_wait_killable(start->runtime);
	/* Buildah waits ten seconds for any process that a step leaves, so we start no daemon. */
	return reservation_begin(&reservation, CHOICE_NONE, false, error) &&
	       reservation_finish(&reservation, error) &&
	       spec_write_bundle(&spec, start->bundle, error);
}

/* Returns the real runtime behind our wrapper, or NULL for any other path. */
static char *unwrap(const char *runtime)
{
	g_autofree char *folder = g_path_get_dirname(runtime), *name = g_path_get_basename(runtime);
	g_autofree char *link = g_build_filename(folder, HELPERS_WRAPPED, name, NULL);

	if (!g_str_has_suffix(folder, "/" PODMAN_HELPERS))
		return NULL;
	return g_file_test(link, G_FILE_TEST_EXISTS) ? g_file_read_link(link, NULL) :
						       g_find_program_in_path(name);
}

void podman_wrap_conmon(char **argv, bool always)
{
	g_auto(GStrv) environment = g_get_environ();
	g_autofree char *real = unwrap(system_find_flag(argv, "-r"));
	struct podman_start start = { always, system_find_flag(argv, "-b"),
				      system_find_flag(argv, "-c"), system_find_flag(argv, "-n"),
				      system_find_flag(argv, "-r") };

	/* The container must not be prepared twice. */
	for (char **word = argv; real && *word; word++)
		if (*word == start.runtime)
			*word = real;
	start.runtime = system_find_flag(argv, "-r");
	if (*start.bundle && *start.id)
		podman_prepare(&start);
	become(argv, environment);
}

void podman_wrap_runtime(char **argv, bool always)
{
	g_auto(GStrv) environment = g_get_environ();
	struct podman_start start = { always, system_find_flag(argv, "--bundle"),
				      argv[g_strv_length(argv) - 1], NULL, argv[0] };
	g_autoptr(GError) error = NULL;

	if (*start.bundle && !g_str_has_prefix(start.id, BUILD_PREFIX))
		podman_prepare(&start);
	else if (*start.bundle && !prepare_build(&start, &error))
		cli_say(B4NS_LOG_WARNING, "this step takes the slow path: %s", error->message);
	become(argv, environment);
}
