#pragma once

#include "model/container.h"
#include "policy/mapping.h"

/* The switched TCP connections of all containers. */
struct traffic *traffic_new(struct b4ns_context *context);
void traffic_free(struct traffic *traffic);

/* These are for the embedder's main thread. */
/* Follows each loop_wake() of the context. */
void traffic_wake(struct traffic *traffic);
/* Adds what the open connections have carried to their containers' counters. */
void traffic_count(struct traffic *traffic);
void traffic_forget(struct b4ns_container *container);

/* Any thread may call these. */
/* For a socket that we still hold. A local port of 0 is the real one. False if it is known. */
bool traffic_add(struct b4ns_container *container, uint64_t cookie, const struct tuple *names);
/*
 * For a listener that is on the host, whose accepts we do not see. Its remote clients seem to have
 * dialled the first of these addresses by IPv4, and the second by IPv6. NULL ends that.
 */
void traffic_expect_clients(struct b4ns_container *container, const struct binding *host,
			    const struct address dialled[2]);
/* For a connection that stays in a container, and so will be closed where we cannot hear it. */
void traffic_note_kept(struct traffic *traffic);
/* For calls that a signal has interrupted before we received them. */
void traffic_note_interrupted(struct traffic *traffic, uint64_t calls);
/* Takes our stand-ins off a port, which the program is about to bind. */
void traffic_release_port(struct b4ns_container *container, uint16_t port);

/* What a resumed container's connections are found to have carried. It starts as zeroes. */
struct resumed_traffic {
	uint64_t open, bytes[2];
};

/* Call the first for each of its connections, and then the second. */
void traffic_add_resumed(struct b4ns_container *container, int fd, const struct tuple *names,
			 struct resumed_traffic *found);
void traffic_resume(struct b4ns_container *container, const struct resumed_traffic *found);
