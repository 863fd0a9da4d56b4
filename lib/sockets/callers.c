/*
 * A server must see a caller from its own container as local, and a sibling by its address, though
 * both come from the host. An entry may outlast its socket, and its port may have passed to a
 * stranger, so the kernel is asked which socket is at the other end.
 */
#include "sockets/callers.h"

#include "sys/diag.h"
#include "sys/lock.h"
#include "sys/netlink.h"
#include "sys/sock.h"

struct callers {
	pthread_mutex_t lock;
	GHashTable *by_cookie; /* a set of struct caller */
	GHashTable *ports;     /* -> how many have it */
	struct diag *diag;
};

struct callers *callers_new(void)
{
	struct callers *callers = g_new(struct callers, 1);

	*callers = (struct callers){
		MUTEX_INIT, g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
		g_hash_table_new(NULL, NULL), diag_new(netlink_open(NETLINK_SOCK_DIAG, 0))
	};
	return callers;
}

void callers_free(struct callers *callers)
{
	g_hash_table_unref(callers->by_cookie);
	g_hash_table_unref(callers->ports);
	diag_unref(callers->diag);
	g_free(callers);
}

static int count(struct callers *callers, uint16_t port, int change)
{
	WITH_LOCK(&callers->lock);
	void *key = GUINT_TO_POINTER(port);
	int users = GPOINTER_TO_INT(g_hash_table_lookup(callers->ports, key)) + change;

	if (change && users)
		g_hash_table_insert(callers->ports, key, GINT_TO_POINTER(users));
	else if (change)
		g_hash_table_remove(callers->ports, key);
	return users;
}

void callers_add(struct callers *callers, uint16_t port, const struct caller *caller)
{
	WITH_LOCK(&callers->lock);

	count(callers, port,
	      g_hash_table_add(callers->by_cookie, g_memdup2(caller, sizeof(*caller))));
}

void callers_remove(struct callers *callers, uint16_t port, uint64_t cookie)
{
	WITH_LOCK(&callers->lock);

	count(callers, port, -g_hash_table_remove(callers->by_cookie, &cookie));
}

static bool copy_entry(struct callers *callers, uint64_t cookie, struct caller *caller)
{
	WITH_LOCK(&callers->lock);
	const struct caller *found = g_hash_table_lookup(callers->by_cookie, &cookie);

	if (found)
		*caller = *found;
	return found != NULL;
}

bool callers_find(struct callers *callers, int fd, const struct address *peer,
		  struct caller *caller)
{
	struct address local;

	return count(callers, peer->port, 0) && sock_get_local(fd, &local) &&
	       copy_entry(callers, diag_find(callers->diag, peer, &local), caller);
}
