#pragma once

#include "ports/table.h"

/* The host connections that wait for a container's listeners to accept them. */
struct queue;

/* A connected host socket, and the addresses that the server is to see on it. */
struct arrival {
	int fd;
	struct address caller, dialled;
};

struct queue *queue_new(struct b4ns_container *container);
/* Resets the connections that are still waiting. */
void queue_free(struct queue *queue);

/* Whether this listener can be given host connections now. */
bool queue_is_open(const struct listener *listener);
/* Has the listener on arrival->dialled accept it. Takes the descriptor, or resets it on failure. */
void queue_add(struct queue *queue, struct arrival *arrival);
/*
 * For a client of a published port. Returns false if the client is to be relayed, and otherwise
 * queues or resets it. host is the address that it has dialled, and name is as for queue_add().
 */
bool queue_take_client(const struct listener *listener, int *client, const struct address *host,
		       const struct address *name);

/*
 * If what the listener has accepted from this peer is a placeholder, returns true and fills in
 * arrival. Its socket then has the listener's options, a seal and a record.
 */
bool queue_exchange(struct queue *queue, const struct sock *listener, const struct address *peer,
		    struct arrival *arrival);
