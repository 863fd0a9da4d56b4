/* What outlives a crash: a claim is one JSON record and up to two descriptors in the store. */
#include "claim-parts.h"
#include "fdstore.h"

static void store_fd(const struct claim *claim, const char *prefix, int fd, bool keep)
{
	g_autofree char *name = g_strconcat(prefix, claim->key, NULL);

	if (fd >= 0)
		fdstore_send(claim->daemon->store, name, keep ? fd : -1);
}

void claim_store_fds(const struct claim *claim, bool keep)
{
	store_fd(claim, FDSTORE_CLAIM_FD, claim->fd, keep);
	store_fd(claim, FDSTORE_CLAIM_HOLDER, claim->holder, keep);
	store_fd(claim, FDSTORE_CLAIM, claim->record_fd, keep);
}

void claim_save(struct claim *claim)
{
	g_autofree char *name = g_strconcat(FDSTORE_CLAIM, claim->key, NULL);
	g_autofree char *text = json_print_object(claim->record, false);

	if (claim->record_fd < 0)
		claim_store_fds(claim, true);
	fdstore_write_text(claim->daemon->store, name, &claim->record_fd, text);
}

void claims_store(struct daemon *daemon)
{
	const struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		claim_store_fds(claim, true);
}

static void restore_claim(struct daemon *daemon, GHashTable *store, const char *name)
{
	const char *key = name + strlen(FDSTORE_CLAIM);
	g_autofree char *fd_name = g_strconcat(FDSTORE_CLAIM_FD, key, NULL);
	g_autofree char *holder_name = g_strconcat(FDSTORE_CLAIM_HOLDER, key, NULL);
	g_autofree char *text =
		fdstore_read_text(GPOINTER_TO_INT(g_hash_table_lookup(store, name)));
	JsonObject *record = json_read_object(text, strlen(text), NULL);

	if (record)
		claims_add(daemon, record, key, fdstore_take(store, fd_name),
			   fdstore_take(store, holder_name))
			->record_fd = fdstore_take(store, name);
}

void claims_restore(struct daemon *daemon, GHashTable *store)
{
	g_autoptr(GPtrArray) names = fdstore_list(store, FDSTORE_CLAIM);

	for (guint i = 0; i < names->len; i++)
		restore_claim(daemon, store, names->pdata[i]);
}

/* Two runtimes may have given one name, and then a member's process decides. */
static struct b4ns_container *find_resumed(const struct claim *claim)
{
	struct b4ns_container *container, *found = NULL;

	for (size_t i = 0; (container = b4ns_context_get_container(claim->daemon->context, i)); i++)
		if (g_str_equal(b4ns_container_get_name(container),
				json_get_text(claim->record, "container")) &&
		    (!found || b4ns_container_has_process(
				       container, (pid_t)json_get_number(claim->record, "pid"))))
			found = container;
	return found;
}

void claims_hold_waiting(struct daemon *daemon)
{
	struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (!json_object_has_member(claim->record, "container"))
			claim_hold_again(claim);
}

void claims_find_resumed(struct daemon *daemon)
{
	guint count = 0;

	while (claims_get(daemon, count))
		count++;
	/* Backwards, since one may end. */
	while (count-- > 0) {
		struct claim *claim = claims_get(daemon, count);
		struct b4ns_container *container = claim->held ? NULL : find_resumed(claim);

		if (container)
			claim_take_container(claim, container);
		else if (!claim->held)
			claim_lose_container(claim);
	}
	claims_settle(daemon);
}
