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

struct b4ns_container *admit_find_name(const struct daemon *daemon, const char *name)
{
	struct b4ns_container *container, *newest = NULL;

	for (size_t i = 0; (container = b4ns_context_get_container(daemon->context, i)); i++)
		if (g_str_equal(b4ns_container_get_name(container), name))
			newest = container;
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
	gint64 netns = json_get_number(reserved, "netns");
	struct claim *claim;

	for (guint i = 0; netns && (claim = claims_get(daemon, i)); i++)
		if (claim->kind == CLAIM_RESERVATION &&
		    json_get_number(claim->record, "netns") == netns)
			g_clear_pointer(&claim->held, b4ns_config_unref);
}

/* Gives the config all that the newcomer brings. Returns the claims concerned, its own last. */
static GPtrArray *gather(struct daemon *daemon, struct b4ns_config *config,
			 const struct oci_message *message, const char *bypass)
{
	g_autoptr(JsonObject) reserved = redeem(daemon, message);
	GPtrArray *claims = meet_claims(daemon, config, message, bypass);
	g_autoptr(GArray) taken = NULL;
	struct claim *member;

	if (reserved)
		yield_to(daemon, reserved);
	taken = oci_configure(config, message, bypass_log, daemon);
	member = claim_new(daemon, CLAIM_MEMBER, message->id, taken, -1, message->pid);
	json_object_set_int_member(member->record, "pid", message->pid);
	if (reserved)
		claim_take_details(member, reserved);
	g_ptr_array_add(claims, member);
	return claims;
}

/* Settings come before the filter, so that no crash can leave a filter without its rules. */
static int join(struct daemon *daemon, struct b4ns_container *pod,
		const struct oci_message *message, int notify_fd, const char *bypass)
{
	g_autoptr(GPtrArray) claims =
		gather(daemon, b4ns_container_get_config(pod), message, bypass);
	int result;

	for (guint i = 0; i < claims->len; i++)
		claim_bind(claims->pdata[i], pod);
	result = b4ns_container_add_notify_fd(pod, notify_fd);
	if (result < 0)
		claim_end(claims->pdata[claims->len - 1]);
	else
		cli_say(B4NS_LOG_INFO, "%.64s: joined %.64s, whose network it shares", message->id,
			b4ns_container_get_name(pod));
	return result;
}

static int attach(struct daemon *daemon, const struct oci_message *message, int notify_fd,
		  const char *bypass)
{
	struct b4ns_config *config = b4ns_config_new(daemon->context, daemon->config);
	g_autoptr(GPtrArray) claims = gather(daemon, config, message, bypass);
	g_autofree char *line = NULL;
	struct b4ns_container *container;
	int result = b4ns_container_attach(daemon->context, config, notify_fd, message->pid, 0,
					   &container);

	b4ns_config_unref(config);
	if (result < 0) {
		for (guint i = claims->len; i-- > 0;)
			claim_lose_container(claims->pdata[i]);
		return result;
	}
	b4ns_container_set_name(container, message->id);
	for (guint i = 0; i < claims->len; i++)
		claim_bind(claims->pdata[i], container);
	b4ns_container_unref(container);
	line = g_strdup_printf("%.64s: attached", message->id);
	bypass_log(B4NS_LOG_INFO, line, daemon);
	return 0;
}

int admit(struct daemon *daemon, const struct oci_message *message, int notify_fd,
	  const char *bypass)
{
	struct b4ns_container *container;

	claims_settle(daemon);
	container = admit_find_member(daemon, message->id, message->pid);
	/* An exec that names no process, of a container that was resumed without its claim. */
	if (!container && !message->pid)
		container = admit_find_name(daemon, message->id);
	if (container)
		return b4ns_container_add_notify_fd(container, notify_fd);
	container = admit_find_network(daemon, message->pid);
	return container ? join(daemon, container, message, notify_fd, bypass) :
			   attach(daemon, message, notify_fd, bypass);
}
