/*
 * Where Podman's containers reach us. A precreate hook is not told the runtime, is not run for a
 * build, and makes Podman spend milliseconds on a diff of what it has changed. So we come in front
 * of conmon, which every runtime's containers pass, and of the runtime, which a build's steps do.
 */
#include "podman-wrapper.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/cli.h"
#include "containers-conf.h"
#include "helpers.h"
#include "json-edit.h"
#include "podman.h"
#include "reservation.h"
#include "runtime.h"
#include "system.h"

#define BUILD_PREFIX "buildah-"

enum { START_SECONDS = 30 };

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

static int find_pipe(char **environment, const char *name)
{
	const char *number = g_environ_getenv(environment, name);

	return number ? (int)strtol(number, NULL, 10) : -1;
}

/* As conmon reports a runtime's failure. Its stderr reaches no user of Podman's API, nor of -t. */
G_NORETURN static void fail_as_conmon(char **environment, const char *cause)
{
	g_autofree char *line = g_strconcat("bypass4netns: ", cause, NULL);
	g_autofree char *valid = g_utf8_make_valid(line, -1), *quoted = json_quote(valid);
	int start = find_pipe(environment, "_OCI_STARTPIPE");

	/* Podman first moves this process to a cgroup. */
	if (start >= 0)
		fd_wait(start, START_SECONDS);
	if (dprintf(find_pipe(environment, "_OCI_SYNCPIPE"), "{\"data\": -1, \"message\": %s}\n",
		    quoted) < 0)
		cli_die(EXIT_FAILURE, "%s", cause);
	_exit(EXIT_SUCCESS);
}

void podman_wrap_conmon(char **argv, bool always)
{
	g_auto(GStrv) environment = g_get_environ();
	g_autofree char *real = unwrap(system_find_flag(argv, "-r"));
	struct podman_start start = { always, system_find_flag(argv, "-b"),
				      system_find_flag(argv, "-c"), system_find_flag(argv, "-n"),
				      system_find_flag(argv, "-r") };
	g_autoptr(GError) error = NULL;

	/* The container must not be prepared twice. */
	for (char **word = argv; real && *word; word++)
		if (*word == start.runtime)
			*word = real;
	start.runtime = system_find_flag(argv, "-r");
	if (*start.bundle && *start.id && !podman_prepare(&start, &error))
		fail_as_conmon(environment, error->message);
	become(argv, environment);
}

void podman_wrap_runtime(char **argv, bool always)
{
	g_auto(GStrv) environment = g_get_environ();
	struct podman_start start = { always, system_find_flag(argv, "--bundle"),
				      argv[g_strv_length(argv) - 1], NULL, argv[0] };
	g_autoptr(GError) error = NULL;
	bool is_build = g_str_has_prefix(start.id, BUILD_PREFIX);

	if (*start.bundle && !is_build && !podman_prepare(&start, &error))
		cli_die(EXIT_FAILURE, "%s", error->message);
	if (*start.bundle && is_build && !prepare_build(&start, &error))
		cli_say(B4NS_LOG_WARNING, "this step takes the slow path: %s", error->message);
	become(argv, environment);
}
