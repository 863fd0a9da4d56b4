#pragma once

#include "ports/table.h"

/* The clients that we have accepted, and that wait for a container's listeners to accept them. */
struct queue;

/* A connected socket, and the addresses that the server is to see on it. */
struct arrival {
	int fd;
	struct address caller, dialled;
	bool is_inside; /* it came through the container's own network, and needs no switch */

	/* What is known of the socket, to save asking. Each may be 0. */
	int family;
	uint64_t cookie;
	struct address peer;
	enum { MODE_UNKNOWN, MODE_BLOCKING, MODE_NONBLOCKING } mode;
};

struct queue *queue_new(struct b4ns_container *container);
void queue_free(struct queue *queue);

/* Why this listener's clients are relayed, or B4NS_REASON_NONE if they get host sockets. */
enum b4ns_reason queue_why_relayed(const struct listener *listener);
/* Whether it is published, and they do. */
bool queue_switches_clients(const struct listener *listener);
/* Whether this listener takes connections from other nodes, which nobody has judged. */
bool queue_is_open(const struct listener *listener);
bool queue_is_full(const struct queue *queue, uint16_t port);
/* Whether clients wait behind a placeholder, for a server that is accepting briskly. */
bool queue_is_in_burst(const struct queue *queue, uint16_t port);
/* Whether a single client waits, and has a placeholder. */
bool queue_is_at_last(const struct queue *queue, uint16_t port);
/* Whether all that is in the listeners' queues on this port has come through the kernel alone. */
bool queue_is_unused(const struct queue *queue, uint16_t port);

/* These take arrival->fd, and have the listener on arrival->dialled accept it. */
void queue_add(struct queue *queue, struct arrival *arrival);
/* The same, but an accept that is being held may get it at once. For the container's thread. */
void queue_offer(struct queue *queue, struct arrival *arrival);
/* For one that was taken out and could not be given to the program. It goes first. */
void queue_put_back(struct queue *queue, struct arrival *arrival);

/*
 * Takes a client for the program's listener, which is sock and has `queued` connections, if none of
 * those has to be accepted for that. Its socket then has the listener's options and a seal.
 */
bool queue_take(struct queue *queue, struct listener *listener, const struct sock *sock,
		unsigned int queued, struct arrival *arrival);
/* If what sock has accepted is a placeholder, takes that and puts its client into arrival. */
bool queue_exchange(struct queue *queue, struct listener *listener, const struct sock *sock,
		    struct arrival *arrival);
/* Closes that placeholder. This is slow, so it comes after the program has its answer. */
void queue_tidy(struct queue *queue);
/* If the program has a placeholder with these ends, begins to relay its client. */
void queue_note_accepted(struct queue *queue, uint16_t port, const struct address *peer);
/* Resets the clients that the container's network no longer lets through. */
void queue_end_cut_off(struct queue *queue);
