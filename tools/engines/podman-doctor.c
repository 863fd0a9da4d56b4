/* What would stay on the slow path, with this Podman and its settings. */
#include "podman-doctor.h"

#include "containers-conf.h"
#include "helpers.h"
#include "spec.h"

#define PUBLISH_INSTEAD "give --annotation " ANNOTATION ".publish=HOST:CONTAINER in place of -p"

static bool is_ours(const char *path)
{
	return g_str_has_prefix(path, containers_conf_place(PODMAN_OWN "/"));
}

static void examine_ports(JsonObject *host, setup_report_fn report)
{
	const char *forwarder = json_get_text(host, "rootlessPortForwarder");
	const char *pasta = json_get_text(json_find_object(host, PATH("pasta")), "executable");
	g_autofree char *finding = NULL;

	if (*forwarder && !g_str_equal(forwarder, "rootlessport")) {
		finding =
			g_strdup_printf("podman: on a bridge, the ports of -p take the slow path, "
					"since rootless_port_forwarder is \"%s\"",
					forwarder);
		report(true, finding, "set it to \"rootlessport\", or " PUBLISH_INSTEAD);
	} else if (!g_file_test(containers_conf_place(PODMAN_HELPERS "/rootlessport"),
				G_FILE_TEST_EXISTS)) {
		report(true,
		       "podman: on a bridge, the ports of -p take the slow path, since the set-up "
		       "found no rootlessport",
		       PUBLISH_INSTEAD);
	}
	if (*pasta && !is_ours(pasta))
		report(true,
		       "podman: the ports of -p take the slow path, since it passes over our "
		       "folder of helpers",
		       "unset " HELPERS_VARIABLE ", or " PUBLISH_INSTEAD);
}

static void examine_builds(JsonObject *host, setup_report_fn report)
{
	const char *path = json_get_text(json_find_object(host, PATH("ociRuntime")), "path");
	g_autofree char *finding = g_strdup_printf(
		"podman: builds take the slow path, since it runs %s and not our wrapper", path);

	if (!is_ours(path))
		report(true, finding, "set runtime to \"crun\" or \"runc\" in containers.conf");
}

void podman_doctor_examine(JsonObject *info, setup_report_fn report)
{
	JsonObject *host = json_find_object(info, PATH("host"));

	examine_ports(host, report);
	examine_builds(host, report);
}
