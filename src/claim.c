/*
 * Claims: who asked for which settings, and for how long.
 *
 * The library's container is one network namespace. Several parties may have a say in it: each
 * member of a pod, a CNI plugin, nerdctl. Each has a claim, which holds its ports until the
 * container is there, and takes them back when it ends. Other settings stay for the container's
 * life.
 */
#include <sys/stat.h>

#include "claim-parts.h"
#include "common/cli.h"
#include "common/fd.h"
#include "common/process.h"

enum { RETRY_US = 50 * 1000, RETRIES = 100 };

struct claim *claim_new(struct daemon *daemon, enum claim_kind kind, const char *id,
			const GArray *settings, int fd, pid_t holder)
{
	/* Stand-ins are forks of one keeper, and may draw the same random numbers. */
	g_autofree char *key =
		g_strdup_printf("%08x%08x", g_random_int(), (guint32)g_get_real_time());
	JsonObject *record = json_object_new();

	json_object_set_int_member(record, "kind", kind);
	json_object_set_string_member(record, "id", id);
	json_object_set_int_member(record, "made", g_get_monotonic_time());
	json_object_set_array_member(record, "settings", claim_write_settings(settings));
	return claims_add(daemon, record, key, fd, process_open(holder));
}

void claim_take_details(struct claim *claim, JsonObject *from)
{
	static const char *const names[] = { "name", "netns", "enginePorts" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (json_object_has_member(from, names[i]))
			json_object_set_member(claim->record, names[i],
					       json_object_dup_member(from, names[i]));
}

void claim_end(struct claim *claim)
{
	if (!claim)
		return;
	if (claim->container && b4ns_container_is_attached(claim->container))
		claim_withdraw_ports(claim);
	claim_store_fds(claim, false);
	claims_remove(claim);
}

/* Only one of a container's pod claims can inherit its config. Any other reserves anew. */
void claim_take_container(struct claim *claim, struct b4ns_container *container)
{
	struct b4ns_config *config = b4ns_container_get_config(container);
	const struct claim *other;

	claim->container = b4ns_container_ref(container);
	for (guint i = 0; (other = claims_get(claim->daemon, i)) && other->heir != config; i++)
		;
	if (claim->kind == CLAIM_POD && !other)
		claim->heir = b4ns_config_ref(config);
}

void claim_bind(struct claim *claim, struct b4ns_container *container)
{
	JsonArray *slow;

	claim_take_container(claim, container);
	claim_set_due(claim, 0);
	json_object_set_string_member(claim->record, "container",
				      b4ns_container_get_name(container));
	claim_save(claim);
	claims_count_attached(claim->daemon);
	slow = json_get_list(claim->record, "enginePorts", G_TYPE_STRING);
	for (guint i = 0; i < json_list_length(slow); i++) {
		const char *port = json_array_get_string_element(slow, i);

		cli_say(B4NS_LOG_WARNING, "%.64s: port %s " CLI_ENGINE_PORT_ADVICE, claim->id, port,
			port);
	}
}

bool claim_place(struct claim *claim, struct b4ns_container *container, GError **error)
{
	bool good = container ? claim_apply(claim, b4ns_container_get_config(container), error) :
				claim_hold(claim, error);

	if (container)
		claim_bind(claim, container);
	else
		claim_save(claim);
	if (!good)
		claim_end(claim);
	return good;
}

bool claim_has_process(const struct claim *claim, pid_t pid)
{
	auto_fd network = claim->kind == CLAIM_POD ? process_open_network(pid) : -1;
	struct stat ours, theirs;

	return network >= 0 && fstat(claim->fd, &ours) == 0 && fstat(network, &theirs) == 0 &&
	       ours.st_ino == theirs.st_ino;
}

/* A dying process leaves its filter before it closes its sockets, so a port may lag. */
void claim_hold_again(struct claim *claim)
{
	g_autoptr(GError) error = NULL;
	bool again = !claim_hold(claim, &error) && claim->kind == CLAIM_POD &&
		     claim->retries++ < RETRIES;

	if (claim->kind == CLAIM_POD)
		claim_set_due(claim, again ? g_get_monotonic_time() + RETRY_US : 0);
	if (again)
		return;
	claim->retries = 0;
	if (error)
		cli_say(B4NS_LOG_ERROR, "%.64s: %s", claim->id, error->message);
}

void claim_lose_container(struct claim *claim)
{
	if (claim->kind == CLAIM_MEMBER) {
		claim_end(claim);
		return;
	}
	g_clear_pointer(&claim->container, b4ns_container_unref);
	if (claim->kind == CLAIM_POD) {
		json_object_remove_member(claim->record, "container");
		claim_save(claim);
		if (!claim_inherit(claim))
			claim_hold_again(claim);
	}
}
