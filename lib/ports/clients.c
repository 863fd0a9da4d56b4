/* A relay calls from a dummy address, so accept and getpeername ask here who its client is. */
#include "ports/clients.h"

#include <glib.h>
#include <netinet/tcp.h>

#include "sys/bounds.h"
#include "sys/sock.h"

struct client {
	struct address source; /* first, for the hash */
	uint16_t server_port;
	struct address name;
};

/* Each is a set of struct client. */
struct clients {
	GHashTable *open;
	GHashTable *reset, *reset_earlier;
};

static gboolean is_same_connection(const void *a, const void *b)
{
	const struct client *first = a, *second = b;

	return address_equal(&first->source, &second->source) &&
	       first->server_port == second->server_port;
}

static GHashTable *new_set(GDestroyNotify free_client)
{
	return g_hash_table_new_full(address_key_hash, is_same_connection, free_client, NULL);
}

struct clients *clients_new(void)
{
	struct clients *clients = g_new(struct clients, 1);

	*clients = (struct clients){ new_set(NULL), new_set(g_free), new_set(g_free) };
	return clients;
}

void clients_free(struct clients *clients)
{
	g_hash_table_unref(clients->open);
	g_hash_table_unref(clients->reset);
	g_hash_table_unref(clients->reset_earlier);
	g_free(clients);
}

struct client *clients_add(struct clients *clients, int fd, const struct address *name)
{
	g_autofree struct client *client = g_new(struct client, 1);
	struct address server;

	if (!sock_get_local(fd, &client->source) || !sock_get_peer(fd, &server))
		return NULL;
	client->server_port = server.port;
	client->name = *name;
	g_hash_table_add(clients->open, client);
	return g_steal_pointer(&client);
}

void clients_remove(struct clients *clients, struct client *client, bool was_reset)
{
	/* The kernel may have given the port to a newer relay before this one saw its end. */
	if (g_hash_table_lookup(clients->open, client) == client)
		g_hash_table_remove(clients->open, client);
	if (!was_reset) {
		g_free(client);
		return;
	}
	if (g_hash_table_size(clients->reset) >= MAX_RELAYS) {
		g_hash_table_unref(clients->reset_earlier);
		clients->reset_earlier = clients->reset;
		clients->reset = new_set(g_free);
	}
	g_hash_table_add(clients->reset, client);
}

bool clients_find(const struct clients *clients, int fd, struct address *peer)
{
	struct client key = { *peer };
	const struct client *found;
	struct address local;

	if (!sock_get_local(fd, &local))
		return false;
	key.server_port = local.port;
	found = g_hash_table_lookup(clients->open, &key);
	if (!found && sock_get_state(fd) == TCP_CLOSE) {
		found = g_hash_table_lookup(clients->reset, &key);
		found = found ? found : g_hash_table_lookup(clients->reset_earlier, &key);
	}
	if (found)
		*peer = found->name;
	return found != NULL;
}

bool clients_are_empty(const struct clients *clients)
{
	return !g_hash_table_size(clients->open) && !g_hash_table_size(clients->reset);
}
