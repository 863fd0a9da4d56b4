/* Tells the daemon that a container is coming, and has the runtime hand that container over. */
#include "reservation.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bypass4netns.h"
#include "common/client.h"
#include "launch.h"
#include "splice.h"
#include "system.h"
#include "weave.h"

#define PUBLISH ANNOTATION ".publish"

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
		if (spec_is_ours(name->data) && (with_ports || !g_str_equal(name->data, PUBLISH)))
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
	reservation->ignores_bind = json_get_flag(answer, "ignoreBind");
	if (g_str_equal(json_get_text(answer, "udp"), "all") || json_get_flag(answer, "standalone"))
		reservation->traps |= B4NS_TRAPS_SENDS;
	if (json_get_flag(answer, "tcpTraps"))
		reservation->traps |= B4NS_TRAPS_TCP_OPTIONS;
	return reservation->token || fail(error, "the daemon gave no reservation");
}

bool reservation_begin(struct reservation *reservation, bool on_host, GError **error)
{
	const char *metadata = json_find_string(reservation->spec->root,
						PATH("linux", "seccomp", "listenerMetadata"));

	reservation->metadata = g_strdup(metadata ? metadata : "");
	reservation->listener = launch_get_listener(error);
	return reservation->listener && launch_daemon(reservation->listener, on_host, error) &&
	       reserve(reservation, false, error);
}

/* Leaves out the ports that an annotation publishes too. */
static char *add_ports(const char *metadata, GStrv ports, const char *annotation)
{
	g_auto(GStrv) annotated = g_strsplit_set(annotation ? annotation : "", ", ", -1);
	GString *text = g_string_new(metadata);

	for (; ports && *ports; ports++) {
		g_autofree char *in_full = g_strconcat(*ports, "/tcp", NULL);

		if (!g_strv_contains((const char *const *)annotated, *ports) &&
		    !g_strv_contains((const char *const *)annotated, in_full))
			g_string_append_printf(text, " publish=%s", *ports);
	}
	return g_string_free(text, FALSE);
}

void reservation_add_ports(struct reservation *reservation, GStrv ports)
{
	g_autofree char *before = reservation->metadata;

	reservation->metadata =
		add_ports(before, ports, spec_get_annotation(reservation->spec, PUBLISH));
}

/* A container with no profile, such as a privileged one, gets one that only traps. */
static JsonObject *read_profile(const struct spec *spec, GError **error)
{
	g_autofree char *text = splice_get(spec->text, PATH("linux", "seccomp"));

	return text && *text == '{' ? profile_parse(text, strlen(text), error) : profile_new_open();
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

/* Compiling the traps is most of what we add to a start, and half of that is for this ABI. */
static void drop_unusable_abi(JsonObject *profile)
{
	JsonArray *all = json_get_list(profile, "architectures", G_TYPE_STRING);

	for (guint i = json_list_length(all); i-- > 0;)
		if (g_str_equal(json_array_get_string_element(all, i), "SCMP_ARCH_X32") &&
		    kernel_lacks_x32())
			json_array_remove_element(all, i);
}

/* The compact form is several times quicker, but shows the largest values as negative. */
static char *print_profile(JsonObject *profile)
{
	g_autofree char *text = json_print_object(profile, false);

	return strstr(text, "\":-") ? profile_print(profile) : g_steal_pointer(&text);
}

bool reservation_finish(struct reservation *reservation, GError **error)
{
	g_autoptr(JsonObject) profile = read_profile(reservation->spec, error);
	g_autofree char *metadata = NULL, *text = NULL;

	if (!profile || !weave_traps(profile, reservation->listener, reservation->traps, error)) {
		g_prefix_error(error, "cannot use the container's seccomp profile: ");
		return false;
	}
	if (!reserve(reservation, true, error))
		return false;
	metadata = g_strconcat(reservation->metadata, " reservation=", reservation->token, NULL);
	json_object_set_string_member(profile, "listenerMetadata", g_strchug(metadata));
	drop_unusable_abi(profile);
	text = print_profile(profile);
	splice_set(reservation->spec->text, PATH("linux", "seccomp"), text);
	return true;
}

bool reservation_publish_network(const char *id, pid_t pid, GStrv ports, GStrv slow_ports,
				 GError **error)
{
	g_autofree char *listener = launch_get_listener(error),
			*metadata = add_ports("", ports, NULL);
	g_autofree char *path = client_path("pods", id, "");
	g_autoptr(JsonObject) request = new_request(metadata, slow_ports, pid), answer = NULL;

	json_object_set_int_member(request, "pid", pid);
	answer = listener ? client_request(listener, "PUT", path, request, error) : NULL;
	return answer != NULL;
}
