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
#include "system.h"

#define PUBLISH ANNOTATION ".publish"
#define SELF "/proc/self/exe"

void reservation_clear(struct reservation *reservation)
{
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

/* Our parent is the engine, whose end frees the ports of a container that never came. */
static bool reserve(struct reservation *reservation, bool with_ports, GError **error)
{
	g_autoptr(JsonObject) answer = NULL,
			      request = new_request(reservation->metadata, reservation->slow_ports,
						    getppid());
	g_autoptr(GList) names = spec_list_annotations(reservation->spec);
	JsonObject *annotations = json_object_new();
	guint64 network = system_inode(spec_get_namespace(reservation->spec, "network"));

	json_object_set_string_member(request, "id", reservation->id);
	if (reservation->name)
		json_object_set_string_member(request, "name", reservation->name);
	for (const GList *name = names; name; name = name->next)
		if (with_ports || !g_str_equal(name->data, PUBLISH))
			json_object_set_string_member(
				annotations, name->data,
				spec_get_annotation(reservation->spec, name->data));
	json_object_set_object_member(request, "annotations", annotations);
	if (network)
		json_object_set_int_member(request, "netns", (gint64)network);
	answer = client_request(reservation->listener, "POST", "/v1/reservations", request, error);
	if (!answer)
		return false;
	g_free(reservation->token);
	reservation->token = g_strdup(json_find_string(answer, PATH("token")));
	reservation->leaves_ports |= json_get_flag(answer, "ignoreBind");
	if (g_str_equal(json_get_text(answer, "udp"), "all") || json_get_flag(answer, "standalone"))
		reservation->traps |= B4NS_TRAPS_SENDS;
	if (json_get_flag(answer, "tcpTraps"))
		reservation->traps |= B4NS_TRAPS_TCP_OPTIONS;
	return reservation->token || fail(error, "the daemon gave no reservation");
}

bool reservation_check_opt_out(enum choice *choice, bool on_host, GError **error)
{
	g_autoptr(JsonObject) request = new_request("", NULL, getpid()), answer = NULL;
	g_autofree char *listener = launch_get_listener(error);

	json_object_set_string_member(request, "id", "opt-out");
	if (listener && launch_daemon(listener, on_host, error))
		answer = client_request(listener, "POST", "/v1/reservations", request, error);
	if (json_get_flag(answer, "rules"))
		*choice = CHOICE_RULES_ONLY;
	return answer != NULL;
}

bool reservation_begin(struct reservation *reservation, enum choice choice, bool on_host,
		       GError **error)
{
	const char *metadata = json_find_string(reservation->spec->root,
						PATH("linux", "seccomp", "listenerMetadata"));

	reservation->metadata = g_strdup(metadata ? metadata : "");
	reservation->leaves_ports = choice == CHOICE_RULES_ONLY || choice == CHOICE_OPT_OUT;
	reservation->listener = launch_get_listener(error);
	return reservation->listener && launch_daemon(reservation->listener, on_host, error) &&
	       reserve(reservation, false, error);
}

/* Ours come first: the user's words then override them, and a comment cannot swallow them. */
static char *add_ports(const char *metadata, GStrv ports)
{
	GString *text = g_string_new("host-clients=container ");

	for (; ports && *ports; ports++)
		g_string_append_printf(text, "publish=%s ", *ports);
	return g_string_free(g_string_append(text, metadata), FALSE);
}

void reservation_add_ports(struct reservation *reservation, GStrv ports)
{
	g_autofree char *before = reservation->metadata;

	reservation->metadata = add_ports(before, ports);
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

static bool merge(const struct reservation *reservation, GError **error)
{
	g_autoptr(profile_t) profile = spec_get_profile(reservation->spec, error);
	g_autofree char *cause = NULL;

	if (!profile)
		return false;
	if (b4ns_oci_profile_add_traps(profile, reservation->listener, reservation->traps, &cause) <
	    0)
		return fail(error, "cannot use the container's seccomp profile: %s", cause);
	/* A runtime takes long to compile the traps, and half of that time is for this ABI. */
	if (kernel_lacks_x32())
		b4ns_oci_profile_remove_architecture(profile, "SCMP_ARCH_X32");
	if (reservation->killable)
		b4ns_oci_profile_set_killable(profile, B4NS_OCI_KILLABLE_ALWAYS);
	return spec_set_profile(reservation->spec, profile, error);
}

/* Nearly all containers have the same profile. */
static bool merge_once(const struct reservation *reservation, GError **error)
{
	GString *text = reservation->spec->text;
	g_autofree char *base = json_edit_get(text, PATH("linux", "seccomp"));
	g_autofree char *question =
		g_strdup_printf("%u %d %s %s", reservation->traps, reservation->killable,
				reservation->listener, base ? base : "");
	g_autofree char *merged = base ? cache_get(SELF, question) : NULL;

	if (merged) {
		json_edit_set(text, PATH("linux", "seccomp"), merged);
		return true;
	}
	if (!merge(reservation, error))
		return false;
	merged = json_edit_get(text, PATH("linux", "seccomp"));
	if (base)
		cache_put(SELF, question, merged);
	return true;
}

bool reservation_finish(struct reservation *reservation, GError **error)
{
	g_autofree char *metadata = NULL, *quoted = NULL;

	if (!merge_once(reservation, error) || !reserve(reservation, true, error))
		return false;
	metadata =
		g_strconcat("reservation=", reservation->token, " ", reservation->metadata, NULL);
	quoted = json_quote(g_strchomp(metadata));
	json_edit_set(reservation->spec->text, PATH("linux", "seccomp", "listenerMetadata"),
		      quoted);
	return true;
}

bool reservation_publish_network(const char *id, pid_t pid, GStrv ports, GStrv slow_ports,
				 GError **error)
{
	g_autofree char *listener = launch_get_listener(error), *metadata = add_ports("", ports);
	g_autofree char *path = client_path("pods", id, "");
	g_autoptr(JsonObject) request = new_request(metadata, slow_ports, pid), answer = NULL;

	json_object_set_int_member(request, "pid", pid);
	answer = listener ? client_request(listener, "PUT", path, request, error) : NULL;
	return answer != NULL;
}
