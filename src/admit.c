/*
 * Turns a hand-over into an exec of a known container, a new member of a pod, or a new container.
 *
 * A pod's members share a network namespace, so they can reach each other's listeners and pass
 * each other sockets. Neither ports nor guards can then be one member's alone, and so to the
 * library they are one container.
 */
#include "admit.h"

#include <errno.h>
#include <unistd.h>

#include "bypass.h"
#include "claim.h"
#include "common/cli.h"
#include "settings.h"

/* An id is unique only within one runtime's root, so a process must agree, where one is named. */
struct b4ns_container *admit_find_member(const struct daemon *daemon, const char *id, pid_t pid)
{
	struct b4ns_container *newest = NULL;
	const struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (claim->kind == CLAIM_MEMBER && g_str_equal(claim->id, id) &&
		    (!pid || b4ns_container_has_process(claim->container, pid)))
			newest = claim->container;
	return newest;
}

struct b4ns_container *admit_find_network(const struct daemon *daemon, pid_t pid)
{
	struct b4ns_container *container = NULL;

	for (size_t i = 0; pid && (container = b4ns_context_get_container(daemon->context, i)); i++)
		if (b4ns_container_has_process(container, pid))
			return b4ns_container_has_process(container, getpid()) ? NULL : container;
	return NULL;
}

/* Ends it, which frees its ports for the hand-over. Returns its record, or NULL. */
static JsonObject *redeem(const struct daemon *daemon, const struct oci_message *message)
{
	const char *token = settings_get(message->settings, "reservation", "");
	struct claim *claim;
	JsonObject *record;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (claim->kind == CLAIM_RESERVATION && g_str_equal(claim->key, token))
			break;
	if (!claim)
		claim = claims_find(daemon, CLAIM_RESERVATION, message->id);
	record = claim ? json_object_ref(claim->record) : NULL;
	claim_end(claim);
	return record;
}

/* Applies the claims that were waiting for this container, and returns them. */
static GPtrArray *meet_claims(const struct daemon *daemon, struct b4ns_config *config,
			      const struct oci_message *message, const char *bypass)
{
	GPtrArray *met = g_ptr_array_new();
	struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++) {
		g_autoptr(GError) error = NULL;
		bool named = g_str_equal(claim->id, message->id);

		if (claim->container ||
		    !((claim->kind == CLAIM_BYPASS && g_strcmp0(claim->id, bypass) == 0) ||
		      (claim->kind == CLAIM_POD && named) ||
		      claim_has_process(claim, message->pid)))
			continue;
		if (!claim_apply(claim, config, &error))
			cli_say(B4NS_LOG_ERROR, "%.64s: %s", message->id, error->message);
		g_ptr_array_add(met, claim);
	}
	return met;
}

/* Another member may have reserved the same ports before this one, which was first to start. */
static void yield_to(const struct daemon *daemon, JsonObject *reserved)
{
	gint64 netns = json_object_get_int_member_with_default(reserved, "netns", 0);
	struct claim *claim;

	for (guint i = 0; netns && (claim = claims_get(daemon, i)); i++)
		if (claim->kind == CLAIM_RESERVATION &&
		    json_object_get_int_member_with_default(claim->record, "netns", 0) == netns)
			g_clear_pointer(&claim->held, b4ns_config_unref);
}

static void add_member(struct daemon *daemon, struct b4ns_container *container,
		       const struct oci_message *message, const char *bypass)
{
	struct b4ns_config *config = b4ns_container_get_config(container);
	g_autoptr(JsonObject) reserved = redeem(daemon, message);
	g_autoptr(GPtrArray) met = meet_claims(daemon, config, message, bypass);
	g_autoptr(GArray) taken = NULL;
	struct claim *member;

	if (reserved)
		yield_to(daemon, reserved);
	taken = oci_configure(config, message, bypass_log, daemon);
	member = claim_new(daemon, CLAIM_MEMBER, message->id, taken, -1, message->pid);
	json_object_set_int_member(member->record, "pid", message->pid);
	if (reserved)
		claim_take_details(member, reserved);
	g_ptr_array_add(met, member);
	for (guint i = 0; i < met->len; i++)
		claim_bind(met->pdata[i], container);
}

/* No call is served before the next dispatch, so the settings can follow. */
static int attach(struct daemon *daemon, const struct oci_message *message, int notify_fd,
		  struct b4ns_container **container)
{
	struct b4ns_config *config = b4ns_config_new(daemon->context, daemon->config);
	int result = b4ns_container_attach(daemon->context, config, notify_fd, message->pid, 0,
					   container);

	b4ns_config_unref(config);
	if (result < 0)
		return result;
	b4ns_container_set_name(*container, message->id);
	b4ns_container_unref(*container); /* the context has one */
	return 0;
}

int admit(struct daemon *daemon, const struct oci_message *message, int notify_fd,
	  const char *bypass)
{
	struct b4ns_container *container, *pod;
	int result;

	claims_settle(daemon);
	container = admit_find_member(daemon, message->id, message->pid);
	if (container)
		return b4ns_container_add_notify_fd(container, notify_fd);

	container = pod = admit_find_network(daemon, message->pid);
	result = pod ? b4ns_container_add_notify_fd(pod, notify_fd) :
		       attach(daemon, message, notify_fd, &container);
	if (result < 0)
		return result;
	add_member(daemon, container, message, bypass);
	if (pod)
		cli_say(B4NS_LOG_INFO, "%.64s: joined %.64s, whose network it shares", message->id,
			b4ns_container_get_name(pod));
	else
		cli_say(B4NS_LOG_INFO, "%.64s: attached", message->id);
	return 0;
}
