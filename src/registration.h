#pragma once

#include "bypass4netns-oci.h"
#include "daemon.h"
#include "json.h"

/* Stored, so new kinds go at the end. */
enum registration_kind {
	REGISTRATION_MEMBER,	  /* a container that was handed over */
	REGISTRATION_RESERVATION, /* one that is about to be */
	REGISTRATION_POD,	  /* a network namespace */
	REGISTRATION_NERDCTL,	  /* one of nerdctl's containers */
};

typedef struct b4ns_oci_settings oci_settings;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(oci_settings, b4ns_oci_settings_free)

struct registration {
	struct daemon *daemon;
	enum registration_kind kind;
	const char *id;
	char key[17];	    /* its name in the store, and a reservation's token */
	JsonObject *record; /* all that outlives a crash */
	int record_fd;
	int fd;	     /* a pod's net/dev, the listener for one of nerdctl's containers, or -1 */
	int process; /* a pidfd of the process that it ends with, or -1 */
	GSource *watch, *listening;

	oci_settings *settings;		  /* the record's */
	struct b4ns_container *container; /* that it applies to, or NULL */
	/* Has its ports: the container's, or one of its own while it waits. Otherwise NULL. */
	struct b4ns_config *config;
};

/* It has no settings yet, and no effect until it is placed or bound. */
struct registration *registration_new(struct daemon *daemon, enum registration_kind kind,
				      const char *id, GError **error);
/* Takes one out of what the last worker stored. NULL if its record cannot be read. */
struct registration *registration_restore(struct daemon *daemon, GHashTable *fds, const char *name);
/* Puts them in the record, unchecked. */
void registration_set_settings(struct registration *registration, const oci_settings *settings);
/* A new copy of the record's. */
oci_settings *registration_read_settings(const struct registration *registration);
/* Copies "name", "netns" and "enginePorts" into the record. */
void registration_take_details(struct registration *registration, JsonObject *from);
void registration_save(struct registration *registration);
/* Removes it from the store, and frees it. */
void registration_free(struct registration *registration);

/* Whether it is a pod's, and the process is in that pod. */
bool registration_has_process(const struct registration *registration, pid_t pid);

typedef struct registration registration_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(registration_t, registration_free)
