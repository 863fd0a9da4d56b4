#pragma once

#include "ports/table.h"

/* Returns NULL and sets errno on failure. */
struct listeners *listeners_new(struct b4ns_container *container);
void listeners_free(struct listeners *listeners);
/* Rebuilds the listeners and their forwarders from the records. */
void listeners_resume(struct b4ns_container *container);

/* With host, fresh is the socket that will replace the program's. NULL at the limit. */
struct listener *listener_new(struct b4ns_container *container, const struct sock *program,
			      const struct binding *inside, int fresh, const struct binding *host);
/* Puts it to work. A switched one takes *inner, the program's own socket. */
void listener_open(struct listener *listener, int *inner);
void listener_drop(struct listener *listener);
/* For a switched UDP socket that has been given a peer. */
void listener_connected(struct listener *listener);
/* For a second listen. Fails as that would have in the container. */
int listener_listen_again(struct listener *listener);
/* For a trapped accept on the listener, which is fd. */
void listener_note_accept(struct listener *listener, int fd);
bool listener_is_on(const struct listener *listener, const struct sock *sock);
/* Binds a new container socket as the program had bound its own. */
int listener_bind_inside(const struct record *record, int fd);

/* As listeners_on(), after catching up with close and shutdown there. */
const GPtrArray *listeners_refresh(struct b4ns_container *container, uint16_t port);
/* Opens and closes forwarders to match the config and the network. */
void listeners_reconcile(struct b4ns_container *container);
