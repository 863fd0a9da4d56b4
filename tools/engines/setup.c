/* b4nsctl setup, and the engines' part of b4nsctl doctor. */
#include "setup.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/cli.h"
#include "engine.h"
#include "files.h"
#include "launch.h"
#include "reservation.h"
#include "runtime.h"
#include "system.h"

static const struct engine *const engines[] = { &podman_engine, &docker_engine, &nerdctl_engine,
						&kubernetes_engine };

static const struct engine *find_engine(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(engines); i++)
		if (g_str_equal(engines[i]->name, name))
			return engines[i];
	cli_die(EXIT_USAGE, "bad engine '%s': expected podman, docker, nerdctl or kubernetes",
		name);
}

static bool is_any_set_up(void)
{
	for (size_t i = 0; i < G_N_ELEMENTS(engines); i++) {
		g_autoptr(GError) error = NULL;
		const char *state = engines[i]->check(&error);

		if (error || (state && !g_str_equal(state, NERDCTL_NEEDS_NO_SET_UP)))
			return true;
	}
	return false;
}

/* So that the hook knows them, should the daemon not answer when the first container starts. */
static void note_rules(void)
{
	struct reservation question = { 0 };

	if (reservation_begin(&question, true, false, NULL))
		launch_note_rules(question.has_rules);
	reservation_clear(&question);
}

bool setup_is_done(const char *name, bool *always)
{
	const struct engine *engine = find_engine(name);
	const char *state = engine->check(NULL);

	*always = engine->is_always();
	return state && !g_str_equal(state, NERDCTL_NEEDS_NO_SET_UP);
}

int setup_main(int argc, char **argv)
{
	gboolean always = FALSE, no_always = FALSE, undo = FALSE;
	const GOptionEntry entries[] = {
		{ "always", 0, 0, G_OPTION_ARG_NONE, &always,
		  "Switch containers that do not ask for it too", NULL },
		{ "no-always", 0, 0, G_OPTION_ARG_NONE, &no_always,
		  "Take back an earlier --always, which otherwise stays", NULL },
		{ "undo", 0, 0, G_OPTION_ARG_NONE, &undo, "Restore the engine's settings", NULL },
		{ 0 },
	};
	GOptionContext *parser = g_option_context_new("setup podman|docker|nerdctl|kubernetes");
	g_autoptr(GError) error = NULL;
	g_autofree char *hook = NULL;
	const struct engine *engine;
	bool wanted;

	g_option_context_set_summary(parser, "Lets your rootless engine's containers be switched.");
	g_option_context_set_description(parser, "See bypass4netns-engines(7).");
	g_option_context_add_main_entries(parser, entries, NULL);
	g_option_context_add_main_entries(parser, kubernetes_engine.options, NULL);
	cli_parse_anywhere(parser, &argc, &argv);
	if (argc != 2)
		cli_die(EXIT_USAGE,
			"setup takes one engine: podman, docker, nerdctl or kubernetes");
	engine = find_engine(argv[1]);
	for (const GOptionEntry *flag = kubernetes_engine.options; flag->long_name; flag++)
		if (*(char **)flag->arg_data && (undo || engine != &kubernetes_engine))
			cli_die(EXIT_USAGE, "--%s is only for setting up kubernetes",
				flag->long_name);
	if (always + no_always + undo > 1)
		cli_die(EXIT_USAGE, "give only one of --always, --no-always and --undo");
	if (geteuid() == 0)
		cli_die(EXIT_USAGE, "run setup as the user of the rootless engine, not as root");
	if (!g_utf8_validate(g_get_user_config_dir(), -1, NULL) ||
	    !g_path_is_absolute(g_get_user_config_dir()) || strchr(g_get_user_config_dir(), '\n'))
		cli_die(EXIT_USAGE,
			"bad folder for settings '%s': it must be absolute, and one line of UTF-8",
			g_get_user_config_dir());
	always |= !no_always && engine->is_always();
	if (undo ? !engine->undo(&error) :
		   !(hook = system_find_program("b4ns-hook", &error)) ||
			    !engine->apply(hook, always, &error)) {
		files_roll_back();
		cli_die(EXIT_FAILURE, "%s", error->message);
	}
	if (!undo)
		note_rules();
	wanted = is_any_set_up();
	if (launch_set_wanted(wanted) && !wanted)
		puts("The daemon exits as soon as it has no container.");
	return EXIT_SUCCESS;
}

/* Not a fault, since the runtime may be the only one that the engine can use. */
static void check_runtime(const char *name, setup_report_fn report)
{
	g_autofree char *program = g_find_program_in_path(name);

	if (program && runtime_takes_wait_killable(program))
		report(true, NULL, "%s: a signal cannot cancel a call that the daemon has received",
		       name);
	else if (program)
		report(true,
		       "use Linux 5.19 or later, with crun 1.8 or later or a runc whose "
		       "'runc features' lists SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV",
		       "%s: a signal can make a trapped call fail with EINTR", name);
}

/* An engine that is not set up is a fault only if none is, since it may not be in use. */
void setup_check_engines(setup_report_fn report)
{
	bool any = false;

	for (size_t i = 0; i < G_N_ELEMENTS(engines); i++)
		any |= engines[i]->check(NULL) != NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(engines); i++) {
		g_autofree char *program = g_find_program_in_path(engines[i]->program);
		g_autofree char *fix = g_strconcat("b4nsctl setup ", engines[i]->name, NULL);
		g_autoptr(GError) error = NULL;
		bool present = program || (engines[i]->is_in_use && engines[i]->is_in_use());
		const char *state = present ? engines[i]->check(&error) : NULL;
		const char *problem = error ? error->message : "it is not set up";

		if (present)
			report(state || (any && !error), state ? NULL : fix, "%s: %s",
			       engines[i]->name, state ? state : problem);
		if (state && engines[i]->examine)
			engines[i]->examine(fix, report);
	}
	check_runtime("crun", report);
	check_runtime("runc", report);
}
