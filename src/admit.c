/*
 * Turns a hand-over into an exec of a known container, a new member of a pod, or a new container.
 *
 * A pod's members share a network namespace, so they can reach each other's listeners and pass
 * each other sockets. Neither ports nor guards can then be one member's alone, and so to the
 * library they are one container.
 */
#include "admit.h"

#include "common/cli.h"
#include "common/process.h"
#include "deferred.h"
#include "log.h"
#include "ports.h"
#include "registry.h"
#include "threads.h"

struct arrival {
	struct daemon *daemon;
	const char *id;
	pid_t pid;
	int notify_fd;
	bool is_short;
	struct b4ns_container *pod; /* that it joins, or NULL */
	struct registration *reservation;
	GPtrArray *registrations; /* those that apply to it, its own last */
};

static bool check(int result, pid_t pid, GError **error)
{
	if (result == -ESRCH)
		return fail_with(error, ESRCH, "its process %d is gone", pid);
	if (result == -EBADF)
		return fail_with(error, EBADF, "its seccompFd is not a seccomp notify descriptor");
	if (result == -EBUSY)
		return fail_with(error, EBUSY, "one of its calls has been stuck for a second");
	if (result == -EMLINK)
		return fail_with(error, EMLINK, "too many execs are running in it");
	return result >= 0 || fail_with(error, -result, "%s", g_strerror(-result));
}

/*
 * What the user meant to refuse is not known, so a container with wrong settings gets no
 * connection at all. That would cut off a pod's other members, so one that joins is refused.
 */
static struct registration *register_member(const struct arrival *arrival,
					    const oci_settings *settings, GError **error)
{
	struct registration *member = registration_new(arrival->daemon, REGISTRATION_MEMBER,
						       arrival->id, settings, error);
	g_autoptr(oci_settings) closed = b4ns_oci_settings_new();

	if (member || arrival->pod)
		return member;
	b4ns_oci_settings_add_metadata(closed, "switch=false deny=0.0.0.0/0,::/0", NULL);
	member = registration_new(arrival->daemon, REGISTRATION_MEMBER, arrival->id, closed, NULL);
	json_object_set_string_member(member->record, "problem", (*error)->message);
	cli_say(B4NS_LOG_ERROR, "%s: %s; every connection of the container is refused", arrival->id,
		(*error)->message);
	g_clear_error(error);
	return member;
}

static void find_registrations(struct arrival *arrival, const char *token, const char *nerdctl_id)
{
	struct registration *each;

	arrival->reservation =
		registry_find(arrival->daemon, REGISTRATION_RESERVATION, arrival->id);
	for (guint i = 0; (each = registry_get(arrival->daemon, i)); i++) {
		if (each->kind == REGISTRATION_RESERVATION && g_strcmp0(each->key, token) == 0)
			arrival->reservation = each;
		if (!each->container &&
		    ((each->kind == REGISTRATION_NERDCTL && g_strcmp0(each->id, nerdctl_id) == 0) ||
		     (each->kind == REGISTRATION_POD && g_str_equal(each->id, arrival->id)) ||
		     registration_has_process(each, arrival->pid)))
			g_ptr_array_add(arrival->registrations, each);
	}
}

/* The runtime cannot be told of a port that is taken, so the container runs without that one. */
static bool apply(const struct arrival *arrival, struct registration *registration,
		  struct b4ns_config *config, GError **error)
{
	g_autoptr(GError) failure = NULL;
	g_autoptr(JsonArray) taken = json_array_new();

	if (ports_publish(registration, config, NULL, &failure))
		return true;
	if (failure->code == EADDRINUSE && deferred_set_aside(registration) &&
	    ports_publish(registration, config, NULL, NULL))
		return true;
	if (failure->code == EINVAL || (failure->code == EMFILE && arrival->is_short))
		return fail_with(error, failure->code, "%s", failure->message);
	for (void **pair = registration->words->pdata; *pair; pair += 2) {
		int result = b4ns_config_set(config, pair[0], pair[1]);

		if (result < 0 && !g_str_equal(pair[0], "publish"))
			return fail_with(error, -result, "%s", b4ns_config_get_error(config));
		if (result < 0) {
			cli_say(B4NS_LOG_ERROR, "%s: %s", arrival->id,
				b4ns_config_get_error(config));
			continue;
		}
		json_array_add_string_element(taken, pair[0]);
		json_array_add_string_element(taken, pair[1]);
	}
	if (registration->kind != REGISTRATION_MEMBER)
		return true;
	json_object_set_array_member(registration->record, "settings", json_array_ref(taken));
	return registration_read_settings(registration, error);
}

static void bind_all(const struct arrival *arrival, struct b4ns_container *container)
{
	for (guint i = 0; i < arrival->registrations->len; i++)
		registry_bind(arrival->registrations->pdata[i], container);
}

static bool apply_all(const struct arrival *arrival, struct b4ns_config *config, GError **error)
{
	for (guint i = 0; i < arrival->registrations->len; i++)
		if (!apply(arrival, arrival->registrations->pdata[i], config, error))
			return false;
	return true;
}

/* Settings come before the filter, so that no crash can leave a filter without its rules. */
static bool join(const struct arrival *arrival, GError **error)
{
	if (!apply_all(arrival, b4ns_container_get_config(arrival->pod), error) ||
	    !check(b4ns_container_add_notify_fd(arrival->pod, arrival->notify_fd), arrival->pid,
		   error)) {
		/* Takes back the ports that were published for it. */
		for (guint i = 0; i < arrival->registrations->len; i++) {
			struct registration *each = arrival->registrations->pdata[i];

			each->container = arrival->pod;
			ports_release(each);
			each->container = NULL;
		}
		return false;
	}
	bind_all(arrival, arrival->pod);
	cli_say(B4NS_LOG_INFO, "%s: joined %s, whose network it shares", arrival->id,
		b4ns_container_get_name(arrival->pod));
	return true;
}

static bool attach(const struct arrival *arrival, GError **error)
{
	struct daemon *daemon = arrival->daemon;
	struct b4ns_config *config = b4ns_config_new(daemon->context, daemon->config);
	g_autofree char *line = g_strconcat(arrival->id, ": attached", NULL);
	struct b4ns_container *container = NULL;
	bool attached = apply_all(arrival, config, error) &&
			check(b4ns_container_attach(daemon->context, config, arrival->notify_fd,
						    arrival->pid, 0, &container),
			      arrival->pid, error);

	b4ns_config_unref(config);
	if (!attached)
		return false;
	b4ns_container_set_name(container, arrival->id);
	bind_all(arrival, container);
	log_for_container(container, B4NS_LOG_INFO, line, NULL);
	threads_start(container);
	b4ns_container_unref(container);
	return true;
}

/* Whoever has reserved ports for the container lets go of them, and takes back what is left. */
static bool take_in(struct arrival *arrival, struct registration *member, GError **error)
{
	g_autoptr(GPtrArray) waiting = registry_list_waiting(member);
	bool taken;

	for (guint i = 0; i < arrival->registrations->len; i++) {
		struct registration *each = arrival->registrations->pdata[i];

		if (each->config)
			g_ptr_array_add(waiting, each);
	}
	if (arrival->reservation)
		g_ptr_array_add(waiting, arrival->reservation);
	for (guint i = 0; i < waiting->len; i++)
		ports_release(waiting->pdata[i]);
	g_ptr_array_add(arrival->registrations, member);
	taken = arrival->pod ? join(arrival, error) : attach(arrival, error);
	for (guint i = 0; i < waiting->len; i++) {
		struct registration *each = waiting->pdata[i];

		if (!each->container && !(taken && each == arrival->reservation))
			ports_recover(each);
	}
	if (taken)
		registry_end(arrival->reservation);
	deferred_catch_up(arrival->daemon->deferred);
	return taken;
}

bool admit(struct daemon *daemon, const struct b4ns_oci_handover *handover, const char *nerdctl_id,
	   bool is_short, GError **error)
{
	const oci_settings *settings = b4ns_oci_handover_get_settings(handover);
	g_autoptr(GPtrArray) registrations = g_ptr_array_new();
	struct arrival arrival = { daemon,
				   b4ns_oci_handover_get_id(handover),
				   b4ns_oci_handover_get_pid(handover),
				   b4ns_oci_handover_get_notify_fd(handover),
				   is_short,
				   .registrations = registrations };
	g_autoptr(registration_t) member = NULL;
	struct b4ns_container *known;

	registry_settle(daemon);
	known = registry_find_member(daemon, arrival.id, arrival.pid);
	/* An exec that names no process, of a container that was resumed without its member. */
	if (!known && !arrival.pid)
		known = registry_find_name(daemon, arrival.id);
	if (known)
		return check(b4ns_container_add_notify_fd(known, arrival.notify_fd), arrival.pid,
			     error);
	arrival.pod = registry_find_network(daemon, arrival.pid);
	member = register_member(&arrival, settings, error);
	if (!member || !registration_prepare(member, error))
		return false;
	member->process = arrival.pid ? process_open(arrival.pid) : -1;
	if (arrival.pid && member->process < 0)
		return check(-errno, arrival.pid, error);
	json_object_set_int_member(member->record, "pid", arrival.pid);
	find_registrations(&arrival, b4ns_oci_settings_get(settings, "reservation"), nerdctl_id);
	if (arrival.reservation)
		registration_take_details(member, arrival.reservation->record);
	return take_in(&arrival, member, error) && g_steal_pointer(&member);
}
