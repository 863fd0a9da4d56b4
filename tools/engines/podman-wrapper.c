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
#include "system.h"

#define BUILD_PREFIX "buildah-"

enum { START_SECONDS = 30 };

/* Buildah waits ten seconds for any process that a step leaves, so a step starts no daemon. */
static bool prepare_any(struct start *start, GError **error)
{
	if (!g_str_has_prefix(start->reservation.id, BUILD_PREFIX))
		return podman_prepare(start, error);
	/* It joins another's network, or stays in the host's. */
	if (g_strcmp0(spec_get_namespace(&start->reservation.spec, "network"), "") != 0)
		return true;
	start->reservation.name = "build";
	start->scope = SCOPE_ALWAYS;
	start->engine = "podman";
	if (!wrapper_decide(start, error))
		return false;
	if (start->obstacle)
		cli_say(B4NS_LOG_WARNING, "this step takes the slow path: %s", start->obstacle);
	return true;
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

void podman_wrap_conmon(char **argv, enum scope scope)
{
	g_auto(GStrv) environment = g_get_environ();
	const char *runtime = system_find_flag(argv, "-r");
	g_autofree char *real = unwrap(runtime);
	struct start start = { { .id = system_find_flag(argv, "-c"),
				 .name = system_find_flag(argv, "-n"),
				 .runtime = real ? real : runtime },
			       system_find_flag(argv, "-b"),
			       .scope = scope };
	g_autoptr(GError) error = NULL;

	/* The container must not be prepared twice. */
	for (char **word = argv + 1; real && *word; word++)
		if (*word == runtime)
			*word = real;
	if (*start.bundle && *start.reservation.id &&
	    !wrapper_edit_bundle(&start, podman_prepare, &error))
		fail_as_conmon(environment, error->message);
	execvpe(argv[0], argv, environment);
	cli_die(EXIT_FAILURE, "cannot run %s: %s", argv[0], g_strerror(errno));
}

void podman_wrap_runtime(char **argv, enum scope scope)
{
	wrapper_run(argv, g_get_environ(), scope, prepare_any);
}
