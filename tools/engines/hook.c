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
		  "With Podman: switch containers that have no annotation too", NULL },
		{ 0 },
	};
	g_autofree char *name = g_path_get_basename(argc ? argv[0] : "");
	GOptionContext *parser;

	g_set_prgname("b4ns-hook");
	if (g_str_equal(name, "rootlessport"))
		forwarder_wrap_rootlessport(argv);
	if (g_str_equal(name, "pasta"))
		forwarder_wrap_pasta(NULL, argv);

	parser = g_option_context_new(
		"precreate | {podman-conmon|podman-runtime|runtime} PROGRAM [ARGUMENT...]");
	g_option_context_set_summary(parser, "Has Podman's and Docker's containers switched. "
					     "'b4nsctl setup' makes the engines run it.");
	g_option_context_set_description(parser, "See b4ns-hook(1) and bypass4netns-engines(7).");
	g_option_context_add_main_entries(parser, entries, NULL);
	cli_parse(parser, &argc, &argv);
	if (argc == 2 && g_str_equal(argv[1], "precreate"))
		return podman_precreate(always);
	if (argc == 2 && g_str_equal(argv[1], "await-ports"))
		return podman_await_ports();
	if (argc == 3 && g_str_equal(argv[1], "refuse"))
		return podman_refuse(argv[2]);
	if (argc >= 3 && g_str_equal(argv[1], "podman-runtime"))
		podman_wrap_runtime(argv + 2, always);
	if (argc >= 3 && g_str_equal(argv[1], "podman-pasta"))
		forwarder_wrap_pasta(argv[2], argv + 2);
	if (argc >= 3 && g_str_equal(argv[1], "podman-conmon"))
		podman_wrap_conmon(argv + 2, always);
	if (argc >= 3 && g_str_equal(argv[1], "runtime"))
		return runtime_wrapper_main(argv + 2);
	if (argc == 2 && g_str_equal(argv[1], "api-proxy"))
		return api_proxy_main();
	cli_die(EXIT_USAGE, "bad command '%s'; see --help", argc > 1 ? argv[1] : "");
}
