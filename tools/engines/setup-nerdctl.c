/*
 * nerdctl has no settings for runtimes, but takes any program as --runtime. Each container then
 * keeps that program's path, and cannot even be stopped without it. So it is a script in the user's
 * home, which outlives our package, and which --undo only turns into plain runc.
 */
#include <errno.h>
#include <stdio.h>

#include "common/fd.h"
#include "common/passing.h"
#include "engine.h"
#include "fail.h"
#include "files.h"
#include "launch.h"
#include "rootlesskit.h"
#include "runtime-wrapper.h"
#include "system.h"

#define HEAD "#!/bin/sh\n# Made by \"b4nsctl setup nerdctl\". See bypass4netns-engines(7).\nhook="

/* The result lasts as long as the program. */
static const char *get_path(void)
{
	g_autofree char *path = g_build_filename(g_get_home_dir(), ".local/bin/b4ns-runc", NULL);

	return g_intern_string(path);
}

/* Sets *hook to the one that the script runs, to "" after --undo, or to NULL if there is none. */
static bool read_script(char **hook, GError **error)
{
	g_autofree char *text = NULL;
	char *end;

	if (!files_read(get_path(), &text, error))
		return false;
	if (text && g_str_has_prefix(text, HEAD) && (end = g_strrstr(text, "\nexec "))) {
		*end = '\0';
		*hook = g_shell_unquote(text + strlen(HEAD), NULL);
	}
	return !text || *hook || fail(error, "%s is not the script that we made", get_path());
}

static bool write_script(const char *hook, GError **error)
{
	g_autofree char *quoted = g_shell_quote(hook), *script = g_shell_quote(RUNTIME_SCRIPT(""));
	g_autofree char *text = g_strdup_printf(
		HEAD "%s\nexec /bin/sh -c %s \"$hook\" runc \"$@\"\n", quoted, script);
	g_autofree char *folder = g_path_get_dirname(get_path());

	if (g_mkdir_with_parents(folder, 0700) < 0)
		return fail(error, "cannot make %s: %s", folder, g_strerror(errno));
	return files_write_script(get_path(), text, error);
}

static bool apply(const char *hook, bool always, GError **error)
{
	g_autofree char *listener = NULL, *before = NULL, *quoted = g_shell_quote(get_path());

	if (always)
		return fail(error, "nerdctl has no setting for a default runtime, so --always "
				   "cannot work with it");
	/* nerdctl runs the script in a user namespace from which it must not start the daemon. */
	if (!(listener = launch_get_listener(error)) || !read_script(&before, error) ||
	    !launch_daemon(listener, true, error) || !write_script(hook, error))
		return false;
	printf("Added a runtime. Now:\n\n    nerdctl run --runtime %s -p 8080:80 IMAGE\n", quoted);
	return true;
}

static bool undo(GError **error)
{
	g_autofree char *hook = NULL;

	if (!read_script(&hook, error) || (hook && !write_script("", error)))
		return false;
	if (hook)
		printf("%s now only runs runc. Delete it once the containers that were made with "
		       "it are gone.\n",
		       get_path());
	else
		puts("nerdctl was not set up.");
	return true;
}

static const char *check_own_way(void)
{
	g_autofree char *path =
		g_build_filename(g_get_user_runtime_dir(), "bypass4netnsd.sock", NULL);
	auto_fd fd = passing_connect(path, SOCK_STREAM);

	return fd >= 0 ? NERDCTL_NEEDS_NO_SET_UP : NULL;
}

static const char *check(GError **error)
{
	g_autofree char *hook = NULL,
			*state = g_strconcat("set up, for --runtime ", get_path(), NULL);

	if (!read_script(&hook, NULL) || !hook || !*hook)
		return check_own_way();
	return launch_check_hook(hook, error) ? g_intern_string(state) : NULL;
}

static void examine(G_GNUC_UNUSED const char *fix, setup_report_fn report)
{
	g_autofree char *folder =
		g_build_filename(g_get_user_runtime_dir(), "containerd-rootless", NULL);

	rootlesskit_examine("nerdctl", folder, report);
}

static bool is_always(void)
{
	return false;
}

const struct engine nerdctl_engine = {
	"nerdctl", "nerdctl", apply, undo, check, is_always, examine
};
