#pragma once

#include "ports/table.h"

/* A listening socket of ours, whose callers are passed on to a listener of the program's. */
struct forwarder;

/* Which callers of a switched listener a forwarder takes from it, and what becomes of them. */
enum diversion {
	DIVERT_NONE,
	DIVERT_MISTAKEN, /* those that the server would misname or misanswer, to the server */
	DIVERT_FILTERED, /* all, through the container's firewall */
	DIVERT_REFUSED,	 /* all, nowhere */
};

/* The program's sockets in one SO_REUSEPORT group on the host. */
struct members {
	unsigned int present;
	unsigned int expected; /* these include any that is about to listen */
};

/* These log a failure and return NULL. */

/* In the container, for a switched listener. Takes *fd. */
struct forwarder *forwarder_new_inner(struct listener *listener, int *fd);
/* For this listener and all with its address, whichever of them lasts. */
struct forwarder *forwarder_new_host(const struct listener *listener, const struct binding *host);
void forwarder_free(struct forwarder *forwarder);
bool forwarder_leads_to(const struct forwarder *forwarder, const struct binding *host,
			const struct listener *listener);
/* Sets what bears on a client's handshake, which has happened by the time that we see it. */
void forwarder_update(struct forwarder *forwarder, const struct listener *listener);
/* The TCP_MAXSEG for a listener of the container's that is at this place on the host, or 0. */
int forwarder_find_mss(struct b4ns_container *container, const struct binding *host);

/* Opens, updates or closes listener->diverter. */
void forwarder_divert(struct listener *listener, enum diversion diversion, struct members members);
/* Gives the diverter, with its UDP clients, to another listener of the same group. */
void forwarder_pass_diverter(struct listener *from, struct listener *to);

/* An inner listener that is shut refuses connections, and still holds its port. */
void forwarder_shut(struct forwarder *inner);
int forwarder_reopen(struct forwarder *inner);

/* For an accept that takes the last client of a burst: queues those that have come meanwhile. */
void forwarders_fetch(struct b4ns_container *container, uint16_t port);
/* For a saved connection that a forwarder of this container's may have accepted. May take *client.
 */
void forwarder_resume_client(struct b4ns_container *container, int *client);
