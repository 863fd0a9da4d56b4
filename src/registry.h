#pragma once

#include "registration.h"

/* Takes the registrations out of what was stored. Call it before the library gets the rest. */
void registry_open(struct daemon *daemon, GHashTable *fds);
/* Has the library resume its containers, and finds each registration's. */
void registry_resume(struct daemon *daemon);
void registry_close(struct daemon *daemon);
/* Deals with the registrations whose containers have ended. */
void registry_settle(struct daemon *daemon);

/* Oldest first; NULL past the last. */
struct registration *registry_get(const struct daemon *daemon, guint index);
/* The newest of this kind with this id, or NULL. */
struct registration *registry_find(const struct daemon *daemon, enum registration_kind kind,
				   const char *id);
/* The container that has this member, and this process unless pid is 0; or NULL. */
struct b4ns_container *registry_find_member(const struct daemon *daemon, const char *id, pid_t pid);
/* The newest that the library knows by this name, which is its first member's id; or NULL. */
struct b4ns_container *registry_find_name(const struct daemon *daemon, const char *name);

/*
 * Checks the settings and gives them to a new registration. Applies that to the container, or with
 * NULL lets it wait for one. It takes the place of any with its kind and id, and is the registry's
 * from then on. On failure nothing has changed.
 */
bool registry_place(struct registration *registration, const oci_settings *settings,
		    struct b4ns_container *container, GError **error);
/* Notes that the container has been given its settings. A new one becomes the registry's. */
void registry_bind(struct registration *registration, struct b4ns_container *container);
/* Gives up its ports and frees it. Takes NULL. */
void registry_end(struct registration *registration);
