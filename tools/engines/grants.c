/* Reads from a config.json what a container may do. VPNs, sandboxes and nested runtimes need these.
 */
#include "grants.h"

#include "json-edit.h"

#define IO_URING "io_uring_setup"

static bool has_capability(const struct spec *spec, const char *name)
{
	JsonObject *sets = json_find_object(spec->root, PATH("process", "capabilities"));

	return json_list_has(json_get_list(sets, "bounding", G_TYPE_STRING), name);
}

static bool allows(JsonObject *holder, const char *name)
{
	return g_strv_contains(PATH("SCMP_ACT_ALLOW", "SCMP_ACT_LOG"), json_get_text(holder, name));
}

/* The rules take long to read, and few profiles name this call. */
static bool allows_io_uring(const struct spec *spec, JsonObject *profile)
{
	g_autofree char *text = strstr(spec->text->str, IO_URING) ?
					json_edit_get(spec->text, PATH("linux", "seccomp")) :
					NULL;
	g_autoptr(JsonObject) whole = text ? json_read_object(text, strlen(text), NULL) : NULL;
	JsonArray *rules = json_get_list(whole, "syscalls", JSON_TYPE_OBJECT);

	for (guint i = 0; i < json_list_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);

		if (json_list_has(json_get_list(rule, "names", G_TYPE_STRING), IO_URING))
			return allows(rule, "action");
	}
	return allows(profile, "defaultAction");
}

const char *grants_find(const struct spec *spec, unsigned int grants)
{
	JsonObject *profile = json_find_object(spec->root, PATH("linux", "seccomp"));

	if ((grants & GRANT_NET_ADMIN) && has_capability(spec, "CAP_NET_ADMIN"))
		return "it can write firewall rules (CAP_NET_ADMIN)";
	if ((grants & GRANT_NET_RAW) && has_capability(spec, "CAP_NET_RAW"))
		return "it can capture packets (CAP_NET_RAW)";
	if ((grants & GRANT_SYS_ADMIN) && has_capability(spec, "CAP_SYS_ADMIN"))
		return "it can run sandboxes and containers (CAP_SYS_ADMIN)";
	if ((grants & GRANT_UNCONFINED) && !*json_get_text(profile, "defaultAction"))
		return "it has no seccomp profile";
	if ((grants & GRANT_IO_URING) && allows_io_uring(spec, profile))
		return "its seccomp profile allows io_uring";
	return NULL;
}
