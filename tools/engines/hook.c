/* b4ns-hook: what Podman and Docker run, once "b4nsctl setup" has told them to. */
#include <stdlib.h>

#include "api-proxy.h"
#include "common/cli.h"
#include "forwarder-wrapper.h"
#include "podman-wrapper.h"
#include "podman.h"
#include "runtime-wrapper.h"

int main(int argc, char **argv)
{
	gboolean always = FALSE;
	const GOptionEntry entries[] = {
		{ "always", 0, 0, G_OPTION_ARG_NONE, &always,
		  "Switch the containers that have no annotation, unless that would take something from them",
		  NULL },
		{ 0 },
	};
	g_autofree char *name = g_path_get_basename(argc ? argv[0] : "");
	GOptionContext *parser;
	enum scope scope;

	g_set_prgname("b4ns-hook");
	if (g_str_equal(name, "rootlessport"))
		forwarder_wrap_rootlessport(argv);
	if (g_str_equal(name, "pasta"))
		forwarder_wrap_pasta(NULL, argv);

	parser = g_option_context_new(
		"precreate | {podman-conmon|podman-runtime|runtime} PROGRAM [ARGUMENT...]");
	g_option_context_set_summary(parser, "Has Podman's and Docker's containers switched. "
					     "'b4nsctl setup' makes the engines run it.");
	g_option_context_set_description(parser, "See bypass4netns-engines(7).");
	g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse(parser, &argc, &argv);
	scope = always ? SCOPE_ALWAYS : SCOPE_ANNOTATED;
	if (argc == 2 && g_str_equal(argv[1], "precreate"))
		return podman_precreate(scope);
	if (argc == 2 && g_str_equal(argv[1], "await-ports"))
		return podman_await_ports();
	if (argc == 3 && g_str_equal(argv[1], "refuse"))
		return podman_refuse(argv[2]);
	if (argc >= 3 && g_str_equal(argv[1], "podman-runtime"))
		podman_wrap_runtime(argv + 2, scope);
	if (argc >= 3 && g_str_equal(argv[1], "podman-pasta"))
		forwarder_wrap_pasta(argv[2], argv + 2);
	if (argc >= 3 && g_str_equal(argv[1], "podman-conmon"))
		podman_wrap_conmon(argv + 2, scope);
	if (argc >= 3 && g_str_equal(argv[1], "runtime"))
		runtime_wrapper_main(argv + 2, always ? SCOPE_ALWAYS : SCOPE_ALL);
	if (argc == 2 && g_str_equal(argv[1], "api-proxy"))
		return api_proxy_main();
	cli_die(EXIT_USAGE, "bad command '%s'; see --help", argc > 1 ? argv[1] : "");
}
