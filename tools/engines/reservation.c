/* Tells the daemon that a container is coming, and has the runtime hand that container over. */
#include "reservation.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bypass4netns.h"
#include "cache.h"
#include "common/client.h"
#include "json-edit.h"
#include "launch.h"
#include "runtime.h"
#include "system.h"

#define PUBLISH ANNOTATION ".publish"
#define SELF "/proc/self/exe"

void reservation_clear(struct reservation *reservation)
{
	spec_clear(&reservation->spec);
	g_strfreev(reservation->slow_ports);
	g_free(reservation->listener);
	g_free(reservation->token);
	g_free(reservation->metadata);
}

char *reservation_format_port(const char *ip, gint64 host, gint64 container, gint64 count)
{
	GString *text = g_string_new(NULL);

	if (*ip)
		g_string_printf(text, strchr(ip, ':') ? "[%s]:" : "%s:", ip);
	for (int side = 0; side < 2; side++) {
		int first = (int)(side ? container : host);

		g_string_append_printf(text, side ? ":%d" : "%d", first);
		if (count > 1)
			g_string_append_printf(text, "-%d", first + (int)count - 1);
	}
	return g_string_free(text, FALSE);
}

static JsonObject *new_request(const char *metadata, GStrv slow_ports, pid_t holder)
{
	JsonObject *request = json_object_new();

	json_object_set_string_member(request, "metadata", metadata);
	json_object_set_array_member(request, "enginePorts",
				     spec_new_list((const char *const *)slow_ports));
	json_object_set_int_member(request, "holder", holder);
	return request;
}

static bool reserve(struct reservation *reservation, bool with_ports, pid_t holder, GError **error)
{
	g_autoptr(JsonObject) answer = NULL, request = new_request(reservation->metadata,
								   reservation->slow_ports, holder);
	g_autoptr(GList) names = spec_list_annotations(&reservation->spec);
	JsonObject *annotations = json_object_new();
	guint64 network = system_inode(spec_get_namespace(&reservation->spec, "network"));

	json_object_set_string_member(request, "id",
				      holder == getpid() ? "opt-out" : reservation->id);
	if (reservation->name)
		json_object_set_string_member(request, "name", reservation->name);
	for (const GList *name = names; name; name = name->next)
		if (with_ports || !g_str_equal(name->data, PUBLISH))
			json_object_set_string_member(
				annotations, name->data,
				spec_get_annotation(&reservation->spec, name->data));
	json_object_set_object_member(request, "annotations", annotations);
	if (network)
		json_object_set_int_member(request, "netns", (gint64)network);
	answer = client_request(reservation->listener, "POST", "/v1/reservations", request, error);
	if (!answer)
		return false;
	g_free(reservation->token);
	reservation->token = g_strdup(json_find_string(answer, PATH("token")));
	reservation->ignores_bind = json_get_flag(answer, "ignoreBind");
	reservation->has_rules = json_get_flag(answer, "rules");
	if (g_str_equal(json_get_text(answer, "udp"), "all") || json_get_flag(answer, "standalone"))
		reservation->traps |= B4NS_TRAPS_SENDS;
	reservation->needs_no_ports = json_get_flag(answer, "noPorts") &&
				      !spec_get_annotation(&reservation->spec, PUBLISH);
	if (json_get_flag(answer, "denies"))
		reservation->traps |= B4NS_TRAPS_RULES;
	if (json_get_flag(answer, "tcpTraps"))
		reservation->traps |= B4NS_TRAPS_TCP_OPTIONS;
	return reservation->token || fail(error, "the daemon gave no reservation");
}

/* Our parent is the engine, whose end frees the ports of a container that never came. */
bool reservation_begin(struct reservation *reservation, bool only_ask, bool may_start,
		       GError **error)
{
	JsonObject *profile = json_find_object(reservation->spec.root, PATH("linux", "seccomp"));
	const char *other = json_get_text(profile, "listenerPath");

	reservation->listener = launch_get_listener(error);
	/* Another listener's metadata is not for us to read. */
	reservation->metadata = g_strdup(*other && g_strcmp0(other, reservation->listener) ?
						 "" :
						 json_get_text(profile, "listenerMetadata"));
	return reservation->listener && launch_daemon(reservation->listener, may_start, error) &&
	       reserve(reservation, false, only_ask ? getpid() : getppid(), error);
}

/* Ours come first: the user's words then override them, and a comment cannot swallow them. */
void reservation_add_settings(struct reservation *reservation, const char *words)
{
	g_autofree char *before = reservation->metadata;

	reservation->metadata = g_strconcat(words, " ", before, NULL);
}

char *reservation_format_ports(GStrv ports)
{
	GString *text = g_string_new("host-clients=container");

	for (; ports && *ports; ports++)
		g_string_append_printf(text, " publish=%s", *ports);
	return g_string_free(text, FALSE);
}

/* Under a filter of our own, asking might be the end of us. */
static bool kernel_lacks_x32(void)
{
#if defined(__x86_64__) && !defined(__ILP32__)
	return prctl(PR_GET_SECCOMP) == 0 && syscall(__X32_SYSCALL_BIT | SYS_getpid) < 0;
#else
	return false;
#endif
}

static bool merge(struct reservation *reservation, bool killable, GError **error)
{
	g_autoptr(profile_t) profile = spec_get_profile(&reservation->spec, error);
	g_autofree char *cause = NULL;

	if (!profile)
		return false;
	if (b4ns_oci_profile_add_traps(profile, reservation->listener, reservation->traps, &cause) <
	    0)
		return fail(error, "cannot use the container's seccomp profile: %s", cause);
	/* A runtime takes long to compile the traps, and half of that time is for this ABI. */
	if (kernel_lacks_x32())
		b4ns_oci_profile_remove_architecture(profile, "SCMP_ARCH_X32");
	if (killable)
		b4ns_oci_profile_set_killable(profile, B4NS_OCI_KILLABLE_ALWAYS);
	return spec_set_profile(&reservation->spec, profile, error);
}

/* Nearly all containers have the same profile. */
bool reservation_add_traps(struct reservation *reservation, GError **error)
{
	bool killable = reservation->runtime && runtime_takes_wait_killable(reservation->runtime);
	GString *text = reservation->spec.text;
	g_autofree char *base = json_edit_get(text, PATH("linux", "seccomp"));
	g_autofree char *question = g_strdup_printf("%u %d %s %s", reservation->traps, killable,
						    reservation->listener, base ? base : "");
	g_autofree char *merged = base ? cache_get(SELF, question) : NULL;

	if (merged) {
		json_edit_set(text, PATH("linux", "seccomp"), merged);
		return true;
	}
	if (!merge(reservation, killable, error))
		return false;
	merged = json_edit_get(text, PATH("linux", "seccomp"));
	if (base)
		cache_put(SELF, question, merged);
	return true;
}

bool reservation_finish(struct reservation *reservation, GError **error)
{
	g_autofree char *metadata = NULL, *quoted = NULL;

	if (!reserve(reservation, true, getppid(), error))
		return false;
	metadata =
		g_strconcat("reservation=", reservation->token, " ", reservation->metadata, NULL);
	quoted = json_quote(g_strchomp(metadata));
	json_edit_set(reservation->spec.text, PATH("linux", "seccomp", "listenerMetadata"), quoted);
	return true;
}

bool reservation_publish_network(const char *id, pid_t pid, pid_t holder, const char *settings,
				 GStrv slow_ports, GError **error)
{
	g_autofree char *listener = launch_get_listener(error);
	g_autofree char *path = client_path("pods", id, "");
	g_autoptr(JsonObject) request = new_request(settings, slow_ports, holder), answer = NULL;

	json_object_set_int_member(request, "pid", pid);
	answer = listener ? client_request(listener, "PUT", path, request, error) : NULL;
	return answer != NULL;
}
