/* Brings a hand-over together with the registrations that wait for it. The OCI library admits it.
 */
#include "admit.h"

#include "common/cli.h"
#include "common/process.h"
#include "log.h"
#include "ports.h"
#include "registry.h"
#include "threads.h"

static struct registration *find_reservation(const struct registration *member, const char *token)
{
	struct registration *each;

	for (guint i = 0; (each = registry_get(member->daemon, i)); i++)
		if (each->kind == REGISTRATION_RESERVATION && g_strcmp0(each->key, token) == 0)
			return each;
	return registry_find(member->daemon, REGISTRATION_RESERVATION, member->id);
}

static bool waits_for(const struct registration *registration, const char *id, pid_t pid,
		      const char *socket)
{
	const char *own = json_find_string(registration->record, PATH("spec", "socketPath"));

	return !registration->container &&
	       (g_strcmp0(own, socket) == 0 || registration_has_process(registration, pid) ||
		(registration->kind == REGISTRATION_POD && g_str_equal(registration->id, id)));
}

/* The runtime cannot be told of a port that is taken, so the container runs without that one. */
static bool apply(const struct registration *registration, struct b4ns_config *config,
		  GError **error)
{
	g_autoptr(oci_settings) settings = registration_read_settings(registration);
	g_autofree char *problem = NULL;

	ports_borrow(config, registration, NULL);
	if (b4ns_oci_settings_apply(settings, registration->daemon->context, config, &problem) ==
	    -EINVAL)
		return fail(error, "%s", problem);
	if (problem)
		cli_say(B4NS_LOG_ERROR, "%s: %s", registration->id, problem);
	return true;
}

/* The settings themselves refuse an annotation that would lift a rule which is not one. */
static void add_denials(oci_settings *settings, const struct registration *pod)
{
	if (pod->kind != REGISTRATION_POD || !b4ns_oci_settings_get(settings, "allow"))
		return;
	for (const char *const *key = PATH("deny", "default-deny"); *key; key++)
		if (b4ns_oci_settings_get(pod->settings, *key))
			b4ns_oci_settings_add(settings, *key,
					      b4ns_oci_settings_get(pod->settings, *key), NULL);
}

/* Under a shortage, the start had better wait than run without its ports. */
static bool has_room_for_ports(struct registration *member, GError **error)
{
	g_autoptr(GError) failure = NULL;

	ports_reserve(member, NULL, &failure);
	g_clear_pointer(&member->config, b4ns_config_unref);
	return !failure || failure->code != EMFILE ||
	       fail_with(error, EMFILE, "%s", failure->message);
}

/* Gives the member the settings that were applied, and its container. */
static bool take_in(struct registration *member, struct b4ns_oci_handover *handover,
		    struct b4ns_config *config, GError **error)
{
	const oci_settings *settings = b4ns_oci_handover_get_settings(handover);
	struct b4ns_context *context = member->daemon->context;
	g_autofree char *problem = NULL, *cause = NULL;
	int result;

	ports_borrow(config, member, NULL);
	if (b4ns_oci_settings_check(settings, context, &cause) < 0)
		json_object_set_string_member(member->record, "problem", cause);
	result = b4ns_oci_handover_admit(handover, context, config, &member->container, &problem);
	registration_set_settings(member, settings);
	member->config = b4ns_config_ref(config);
	if (result < 0 && !cause)
		ports_withdraw(member);
	if (result > 0)
		cli_say(B4NS_LOG_ERROR, "%s: %s", member->id, problem);
	return result >= 0 || fail_with(error, -result, "%s", problem);
}

static bool add_member(struct registration *member, struct b4ns_oci_handover *handover,
		       const char *socket, struct registration *reservation, GError **error)
{
	struct daemon *daemon = member->daemon;
	pid_t pid = b4ns_oci_handover_get_pid(handover);
	struct b4ns_container *pod = b4ns_oci_find_pod(daemon->context, pid);
	struct b4ns_config *config = pod ? b4ns_config_ref(b4ns_container_get_config(pod)) :
					   b4ns_config_new(daemon->context, daemon->config);
	g_autoptr(GPtrArray) waiting = g_ptr_array_new();
	struct registration *each;
	bool taken = true;

	member->container = pod ? b4ns_container_ref(pod) : NULL;
	if (reservation)
		b4ns_config_share_ports(config, reservation->config, true);
	for (guint i = 0; taken && (each = registry_get(daemon, i)); i++) {
		if (waits_for(each, member->id, pid, socket) || (pod && each->container == pod))
			add_denials(b4ns_oci_handover_get_settings(handover), each);
		if (waits_for(each, member->id, pid, socket)) {
			g_ptr_array_add(waiting, each);
			taken = apply(each, config, error);
		}
	}
	taken = taken && take_in(member, handover, config, error);
	b4ns_config_share_ports(config, NULL, false);
	b4ns_config_unref(config);
	if (!taken)
		return false;
	g_ptr_array_add(waiting, member);
	for (guint i = 0; i < waiting->len; i++)
		registry_bind(waiting->pdata[i], member->container);
	registry_end(reservation);
	if (pod) {
		cli_say(B4NS_LOG_INFO, "%s: joined %s, whose network it shares", member->id,
			b4ns_container_get_name(pod));
	} else {
		g_autofree char *line = g_strconcat(member->id, ": attached", NULL);

		log_for_container(member->container, B4NS_LOG_INFO, line, NULL);
		threads_start(member->container);
	}
	return true;
}

static bool add_exec(struct daemon *daemon, struct b4ns_oci_handover *handover,
		     struct b4ns_container *container, GError **error)
{
	g_autofree char *problem = NULL;
	int result = b4ns_oci_handover_admit(handover, daemon->context, NULL, &container, &problem);

	return result >= 0 || fail_with(error, -result, "%s", problem);
}

bool admit(struct daemon *daemon, struct b4ns_oci_handover *handover, const char *socket,
	   bool is_short, GError **error)
{
	const oci_settings *settings = b4ns_oci_handover_get_settings(handover);
	const char *id = b4ns_oci_handover_get_id(handover);
	pid_t pid = b4ns_oci_handover_get_pid(handover);
	g_autoptr(registration_t) member = NULL;
	struct registration *reservation;
	struct b4ns_container *known;

	registry_settle(daemon);
	known = registry_find_member(daemon, id, pid);
	/* An exec that names no process, of a container that was resumed without its member. */
	if (!known && !pid)
		known = registry_find_name(daemon, id);
	if (known)
		return add_exec(daemon, handover, known, error);
	member = registration_new(daemon, REGISTRATION_MEMBER, id, error);
	if (!member)
		return false;
	member->process = pid ? process_open(pid) : -1;
	if (pid && member->process < 0)
		return fail_with(error, errno, "its process %d: %s", pid, g_strerror(errno));
	json_object_set_int_member(member->record, "pid", pid);
	reservation = find_reservation(member, b4ns_oci_settings_get(settings, "reservation"));
	if (reservation)
		registration_take_details(member, reservation->record);
	registration_set_settings(member, settings);
	return (!is_short || has_room_for_ports(member, error)) &&
	       add_member(member, handover, socket, reservation, error) && g_steal_pointer(&member);
}
