#pragma once

#include "model/container.h"
#include "model/settings.h"

/* This layer's part of a container. */
struct life {
	_Atomic unsigned int references;
	_Atomic bool is_attached;
	_Atomic bool is_stuck;	     /* its lock could not be had the last time */
	_Atomic bool must_reconcile; /* its config has changed meanwhile */
	struct watch *in_context;    /* of its loop; NULL while it has a thread of its own */
	size_t settings_length;	     /* of the text in its state */
};

/* With a key, from the store. Returns NULL and sets errno on failure. */
struct b4ns_container *life_begin(struct b4ns_context *context, struct b4ns_config *config,
				  const char *key);
/* For one that could not be attached after all. */
void life_abort(struct b4ns_container *container);
/* Puts it among the context's containers. */
void life_attach(struct b4ns_container *container);

/* Takes the container's lock into *lock. Fails with -ESRCH if it is detached, or -EBUSY. */
int life_enter(struct b4ns_container *container, pthread_mutex_t **lock);

/* Has the container's loop served by the context's, or no longer. */
int life_share_loop(struct b4ns_container *container, bool shared);

/* The config, which applies to the container, has been added to, or with NULL changed at will. */
void life_config_changed(struct b4ns_container *container, const struct b4ns_config *config,
			 const struct settings *added);

/* Has the container's own thread apply its config anew. */
void life_catch_up_later(struct b4ns_container *container);

/* Whether a listener of the port's owner is on the host port itself, published or not. */
bool life_holds_port(const struct port *port);
/* Takes ports from the owner that has ended, or with NULL from those that no longer use them. */
void life_pass_on_ports(struct b4ns_context *context, const struct b4ns_container *ended);

/* Detaches the containers that have ended, and takes apart those that had to wait for that. */
void life_reap(struct b4ns_context *context, bool wait);
