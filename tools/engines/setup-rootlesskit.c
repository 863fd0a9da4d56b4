/* What "b4nsctl doctor" checks for both of the engines that run under RootlessKit. */
#include "setup-rootlesskit.h"

#include "launch.h"
#include "rootlesskit.h"

bool setup_check_runtime(const char *hook, GError **error)
{
	if (!hook || !g_file_test(hook, G_FILE_TEST_IS_EXECUTABLE))
		return fail(error, "b4ns-hook is no longer where the set-up found it");
	return launch_check(error);
}

void setup_examine_rootlesskit(const char *engine, const char *folder, setup_report_fn report)
{
	g_autofree char *socket = g_build_filename(folder, ROOTLESSKIT_SOCKET, NULL);
	g_autoptr(JsonObject) info = rootlesskit_ask(socket, "GET", "/v1/info", NULL, NULL);
	g_autoptr(JsonObject) ports = rootlesskit_ask(socket, "GET", ROOTLESSKIT_PORTS, NULL, NULL);
	const char *network = json_find_string(info, PATH("answer", "networkDriver", "driver"));
	g_autofree char *outbound = g_strconcat(
		engine,
		": outbound connections stay on the slow path, because RootlessKit's network is ",
		network, NULL);
	g_autofree char *inbound = g_strconcat(
		engine,
		": -p stays on the slow path, because RootlessKit's port driver lists no ports",
		NULL);

	if (network && !g_strv_contains(PATH("slirp4netns", "pasta", "gvisor-tap-vsock"), network))
		report(true, outbound,
		       "have RootlessKit use slirp4netns, pasta or gvisor-tap-vsock");
	if (info && !ports && !rootlesskit_is_implicit(socket))
		report(true, inbound, "have RootlessKit use the port driver builtin or implicit");
}
