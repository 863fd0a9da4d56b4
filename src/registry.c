/*
 * All registrations, and how long each lasts.
 *
 * The library's container is one network namespace. Several parties may have a say in it: each
 * member of a pod, a CNI plugin, nerdctl. Each has a registration, which reserves its ports until
 * the container is there, and takes them back when it ends. Other settings stay for the container's
 * life.
 */
#include "registry.h"

#include <unistd.h>

#include "common/cli.h"
#include "common/fd.h"
#include "deferred.h"
#include "fdstore.h"
#include "log.h"
#include "loop.h"
#include "ports.h"

enum {
	MOST_REGISTRATIONS = 4096,
	RESERVATION_US = 30 * G_USEC_PER_SEC,
	RETRY_US = 50 * 1000,
	RETRIES = 100,
};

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

struct b4ns_container *registry_find_network(const struct daemon *daemon, pid_t pid)
{
	struct b4ns_container *container = NULL;

	for (size_t i = 0; pid && (container = b4ns_context_get_container(daemon->context, i)); i++)
		if (b4ns_container_has_process(container, pid))
			return b4ns_container_has_process(container, getpid()) ? NULL : container;
	return NULL;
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

GPtrArray *registry_list_waiting(const struct registration *registration)
{
	GPtrArray *waiting = g_ptr_array_new();
	struct registration *each;

	for (guint i = 0; (each = registry_get(registration->daemon, i)); i++)
		if (each != registration && !each->container && each->config &&
		    ports_are_shared(registration, each))
			g_ptr_array_add(waiting, each);
	return waiting;
}

static void for_each(GPtrArray *registrations, void (*act)(struct registration *))
{
	for (guint i = 0; i < registrations->len; i++)
		act(registrations->pdata[i]);
}

/* Others may have been counting on its ports, and now reserve them for themselves. */
static void drop(struct registration *registration)
{
	g_autoptr(GPtrArray) waiting = registry_list_waiting(registration);

	log_copy(registration, NULL, "");
	g_ptr_array_remove(registration->daemon->registrations, registration);
	for_each(waiting, ports_recover);
}

void registry_end(struct registration *registration)
{
	if (!registration)
		return;
	ports_release(registration);
	drop(registration);
}

/* A dying process leaves its filter before it closes its sockets, so a pod's port may lag. */
static void reserve_again(struct registration *registration)
{
	g_autoptr(GError) error = NULL;

	if (!ports_reserve(registration, NULL, &error) && registration->kind == REGISTRATION_POD &&
	    registration->retries++ < RETRIES) {
		loop_wait(registration->watch, G_IO_IN, g_get_monotonic_time() + RETRY_US);
		return;
	}
	registration->retries = 0;
	if (error)
		cli_say(B4NS_LOG_ERROR, "%s: %s", registration->id, error->message);
}

static void on_process_or_time(void *data)
{
	struct registration *registration = data;

	if (registration->kind != REGISTRATION_POD ||
	    (registration->process >= 0 && fd_wait(registration->process, 0))) {
		deferred_note_end(registration);
		registry_end(registration);
	} else if (!registration->container) {
		reserve_again(registration);
	}
}

static void on_connection(void *data)
{
	const struct registration *registration = data;

	registration->daemon->accept(registration->daemon->server, registration->fd,
				     registration->id);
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

/* A pod keeps its container's config, and so its ports, when the container ends. */
static void take_container(struct registration *registration, struct b4ns_container *container)
{
	g_clear_pointer(&registration->config, b4ns_config_unref);
	if (registration->kind == REGISTRATION_POD)
		registration->config = b4ns_config_ref(b4ns_container_get_config(container));
	registration->container = b4ns_container_ref(container);
	ports_count_as_published(registration);
	log_copy(
		registration, container,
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
	for (guint i = 0; i < json_list_length(slow); i++) {
		const char *port = json_array_get_string_element(slow, i);

		cli_say(B4NS_LOG_WARNING, "%s: port %s " CLI_ENGINE_PORT_ADVICE, registration->id,
			port, port);
	}
}

static bool try_place(struct registration *registration, struct b4ns_container *container,
		      const struct registration *old, GError **error)
{
	g_clear_error(error);
	if (!container)
		return ports_reserve(registration, old, error);
	return ports_publish(registration, b4ns_container_get_config(container),
			     old && old->container == container ? old : NULL, error);
}

bool registry_place(struct registration *registration, struct b4ns_container *container,
		    GError **error)
{
	struct registration *old =
		registry_find(registration->daemon, registration->kind, registration->id);
	g_autoptr(GPtrArray) rivals =
		container ? registry_list_waiting(registration) : g_ptr_array_new();
	bool placed;

	if (!old && registry_get(registration->daemon, MOST_REGISTRATIONS - 1))
		return fail_with(error, ENOSPC,
				 "the daemon has 4096 containers, pods and reservations");
	if (!registration_prepare(registration, error))
		return false;
	placed = try_place(registration, container, old, error);
	if (!placed && (*error)->code == EADDRINUSE && deferred_set_aside(registration))
		placed = try_place(registration, container, old, error);
	if (old && old->container && old->container != container)
		g_ptr_array_add(rivals, old);
	/* A port moves from one config to another only by being let go, so that is tried last. */
	if (!placed && (*error)->code == EADDRINUSE && rivals->len) {
		g_clear_error(error);
		if (!ports_check_rest(registration, rivals, container, error))
			return false;
		for_each(rivals, ports_release);
		placed = try_place(registration, container, old, error);
	} else if (!placed) {
		return false;
	}
	if (placed && container) {
		registry_bind(registration, container);
	} else if (placed) {
		add(registration);
		registration_save(registration);
	}
	if (placed && old) {
		g_ptr_array_remove(rivals, old);
		/* If both are for one container, or both wait, the ports have passed on already. */
		if (old->container != container)
			ports_release(old);
		drop(old);
	}
	for_each(rivals, ports_recover);
	return placed;
}

/* A member ends. A pod keeps its ports for its next container. nerdctl asks anew for each. */
static void lose_container(struct registration *registration)
{
	const struct registration *each;

	if (registration->kind == REGISTRATION_MEMBER) {
		registry_end(registration);
		return;
	}
	ports_release(registration);
	log_copy(registration, NULL, "");
	/* Of several pods, the last to come here has the config. */
	for (guint i = 0; (each = registry_get(registration->daemon, i)); i++)
		if (each != registration && each->config == registration->config)
			g_clear_pointer(&registration->config, b4ns_config_unref);
	g_clear_pointer(&registration->container, b4ns_container_unref);
	if (registration->kind == REGISTRATION_POD) {
		json_object_remove_member(registration->record, "container");
		registration_save(registration);
		reserve_again(registration);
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
	deferred_catch_up(daemon->deferred);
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

	daemon->deferred = deferred_new(daemon);
	daemon->registrations = g_ptr_array_new_with_free_func((GDestroyNotify)registration_free);
	for (guint i = 0; i < names->len; i++) {
		struct registration *registration =
			registration_restore(daemon, fds, names->pdata[i]);

		if (registration)
			add(registration);
		if (registration && had_container(registration))
			ports_count_as_published(registration);
	}
	g_ptr_array_sort(daemon->registrations, compare_ages);
}

void registry_resume(struct daemon *daemon)
{
	struct registration *each;

	/* Resuming closes the stored ports that nobody has asked for. */
	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		if (!had_container(each))
			reserve_again(each);
	b4ns_context_resume(daemon->context, daemon->config);
	for (guint i = daemon->registrations->len; i-- > 0;) {
		struct b4ns_container *container;

		each = registry_get(daemon, i);
		if (!had_container(each))
			continue;
		container = find_name(daemon, json_get_text(each->record, "container"),
				      (pid_t)json_get_number(each->record, "pid"));
		if (container)
			take_container(each, container);
		else
			lose_container(each);
	}
}

void registry_close(struct daemon *daemon)
{
	const struct registration *each;

	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		log_copy(each, NULL, "");
	g_clear_pointer(&daemon->deferred, deferred_free);
	g_clear_pointer(&daemon->registrations, g_ptr_array_unref);
}
