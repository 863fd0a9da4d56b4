/*
 * All registrations, and how long each lasts.
 *
 * The library's container is one network namespace. Several parties may have a say in it: each
 * member of a pod, a CNI plugin, nerdctl. Each has a registration, which reserves its ports until
 * the container is there, and takes them back when it ends. Other settings stay for the container's
 * life.
 */
#include "registry.h"

#include "common/cli.h"
#include "fdstore.h"
#include "log.h"
#include "loop.h"
#include "ports.h"

enum { MOST_REGISTRATIONS = 4096, RESERVATION_US = 30 * G_USEC_PER_SEC };

struct registration *registry_get(const struct daemon *daemon, guint index)
{
	return index < daemon->registrations->len ? daemon->registrations->pdata[index] : NULL;
}

struct registration *registry_find(const struct daemon *daemon, enum registration_kind kind,
				   const char *id)
{
	struct registration *each, *newest = NULL;

	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		if (each->kind == kind && g_str_equal(each->id, id))
			newest = each;
	return newest;
}

/* An id is unique only within one runtime's root, so a process must agree, where one is named. */
struct b4ns_container *registry_find_member(const struct daemon *daemon, const char *id, pid_t pid)
{
	struct b4ns_container *newest = NULL;
	const struct registration *each;

	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		if (each->kind == REGISTRATION_MEMBER && g_str_equal(each->id, id) &&
		    (!pid || b4ns_container_has_process(each->container, pid)))
			newest = each->container;
	return newest;
}

/* Two runtimes may have given one name, and then a process decides, if one is known. */
static struct b4ns_container *find_name(const struct daemon *daemon, const char *name, pid_t pid)
{
	struct b4ns_container *container, *found = NULL;

	for (size_t i = 0; (container = b4ns_context_get_container(daemon->context, i)); i++)
		if (g_str_equal(b4ns_container_get_name(container), name) &&
		    (!found || !pid || b4ns_container_has_process(container, pid)))
			found = container;
	return found;
}

struct b4ns_container *registry_find_name(const struct daemon *daemon, const char *name)
{
	return find_name(daemon, name, 0);
}

void registry_end(struct registration *registration)
{
	if (!registration)
		return;
	ports_withdraw(registration);
	log_follow(registration, NULL, "", "");
	g_ptr_array_remove(registration->daemon->registrations, registration);
}

static void on_process_or_time(void *registration)
{
	registry_end(registration);
}

static void on_connection(void *data)
{
	const struct registration *registration = data;

	registration->daemon->accept(registration->daemon->server, registration->fd);
}

static void add(struct registration *registration)
{
	g_ptr_array_add(registration->daemon->registrations, registration);
	registration->watch = loop_watch(registration->process, on_process_or_time, registration);
	if (registration->kind == REGISTRATION_RESERVATION)
		loop_wait(registration->watch, G_IO_IN,
			  json_get_number(registration->record, "made") + RESERVATION_US);
	if (registration->kind == REGISTRATION_NERDCTL)
		registration->listening = loop_watch(registration->fd, on_connection, registration);
}

static void take_container(struct registration *registration, struct b4ns_container *container)
{
	b4ns_config_unref(registration->config);
	registration->config = b4ns_config_ref(b4ns_container_get_config(container));
	if (!registration->container)
		registration->container = b4ns_container_ref(container);
	log_follow(
		registration, container, json_get_text(registration->record, "name"),
		json_get_text(json_find_object(registration->record, PATH("spec")), "logFilePath"));
}

void registry_bind(struct registration *registration, struct b4ns_container *container)
{
	JsonArray *slow = json_get_list(registration->record, "enginePorts", G_TYPE_STRING);

	if (!registration->watch)
		add(registration);
	take_container(registration, container);
	json_object_set_string_member(registration->record, "container",
				      b4ns_container_get_name(container));
	registration_save(registration);
	for (guint i = 0; i < json_list_length(slow); i++)
		cli_say(B4NS_LOG_WARNING,
			"%s: port %s is published by the engine, which is the slow path; see b4nsctl status",
			registration->id, json_array_get_string_element(slow, i));
}

bool registry_place(struct registration *registration, const oci_settings *settings,
		    struct b4ns_container *container, GError **error)
{
	struct daemon *daemon = registration->daemon;
	struct registration *old = registry_find(daemon, registration->kind, registration->id);
	g_autofree char *problem = NULL;

	if (daemon->lacks_rule)
		return fail(error,
			    "%s; no container starts until you correct that and reload the daemon",
			    daemon->problem);
	if (b4ns_oci_settings_check(settings, daemon->context, &problem) < 0)
		return fail(error, "%s", problem);
	if (!old && registry_get(daemon, MOST_REGISTRATIONS - 1))
		return fail_with(error, ENOSPC,
				 "the daemon has 4096 containers, pods and reservations");
	registration_set_settings(registration, settings);
	if (container ? !ports_publish(registration, container, old, error) :
			!ports_reserve(registration, old, error))
		return false;
	if (container) {
		registry_bind(registration, container);
	} else {
		add(registration);
		registration_save(registration);
	}
	registry_end(old);
	return true;
}

static void reserve_again(struct registration *registration)
{
	g_autoptr(GError) error = NULL;

	if (!ports_reserve(registration, NULL, &error))
		cli_say(B4NS_LOG_ERROR, "%s: %s", registration->id, error->message);
}

/* A member ends. A pod keeps its ports for its next container. nerdctl asks anew for each. */
static void lose_container(struct registration *registration)
{
	log_follow(registration, NULL, "", "");
	g_clear_pointer(&registration->container, b4ns_container_unref);
	if (registration->kind == REGISTRATION_POD) {
		json_object_remove_member(registration->record, "container");
		registration_save(registration);
		reserve_again(registration);
	} else if (registration->kind == REGISTRATION_NERDCTL) {
		g_clear_pointer(&registration->config, b4ns_config_unref);
	} else {
		registry_end(registration);
	}
}

void registry_settle(struct daemon *daemon)
{
	/* A container that has just ended may have had the id or the ports that are wanted next. */
	b4ns_context_dispatch(daemon->context);
	for (guint i = daemon->registrations->len; i-- > 0;) {
		struct registration *each = registry_get(daemon, i);

		if (each->container && !b4ns_container_is_attached(each->container))
			lose_container(each);
	}
}

static int compare_ages(const void *a, const void *b)
{
	gint64 first = json_get_number((*(struct registration *const *)a)->record, "made");
	gint64 second = json_get_number((*(struct registration *const *)b)->record, "made");

	return (first > second) - (first < second);
}

static bool had_container(const struct registration *registration)
{
	return json_object_has_member(registration->record, "container");
}

void registry_open(struct daemon *daemon, GHashTable *fds)
{
	g_autoptr(GPtrArray) names = fdstore_list(fds, FDSTORE_RECORD);

	daemon->registrations = g_ptr_array_new_with_free_func((GDestroyNotify)registration_free);
	for (guint i = 0; i < names->len; i++) {
		struct registration *registration =
			registration_restore(daemon, fds, names->pdata[i]);

		if (registration)
			add(registration);
	}
	g_ptr_array_sort(daemon->registrations, compare_ages);
}

/* Release 655b96f kept apart the ports that an earlier container's listener still had. */
static void take_deferred_ports(struct registration *registration)
{
	JsonArray *ports = json_get_list(registration->record, "deferredPorts", G_TYPE_STRING);

	for (guint i = 0; i < json_list_length(ports); i++) {
		b4ns_oci_settings_add(registration->settings, "publish",
				      json_array_get_string_element(ports, i), NULL);
		if (registration->config)
			b4ns_config_publish(registration->config,
					    json_array_get_string_element(ports, i));
	}
}

static bool shares_with_container(const struct registration *registration)
{
	const struct registration *each;

	for (guint i = 0; (each = registry_get(registration->daemon, i)); i++)
		if (had_container(each) && ports_are_shared(registration, each))
			return true;
	return false;
}

void registry_resume(struct daemon *daemon)
{
	struct registration *each;

	/* Resuming closes the stored ports that nobody has asked for. */
	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		if (!shares_with_container(each))
			reserve_again(each);
	b4ns_context_resume(daemon->context, daemon->config);
	for (guint i = daemon->registrations->len; i-- > 0;) {
		struct b4ns_container *container;

		each = registry_get(daemon, i);
		container = find_name(daemon, json_get_text(each->record, "container"),
				      (pid_t)json_get_number(each->record, "pid"));
		if (container)
			take_container(each, container);
		take_deferred_ports(each);
		if (!container && had_container(each))
			lose_container(each);
	}
	/* These come after the containers whose ports they share. */
	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		if (!each->config && !had_container(each))
			reserve_again(each);
}

void registry_close(struct daemon *daemon)
{
	const struct registration *each;

	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		log_follow(each, NULL, "", "");
	g_clear_pointer(&daemon->registrations, g_ptr_array_unref);
}
