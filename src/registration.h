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
	unsigned int retries;

	GPtrArray *words;    /* the record's settings: keys and values in turn, then NULL */
	GPtrArray *ports;    /* each of its ports, in the library's one spelling */
	GHashTable *secured; /* the set of those that it has reserved or published */
	/* What it applies to. It is waiting if this is NULL and config is not. */
	struct b4ns_container *container;
	/* Where its ports are reserved while it waits. A pod's is also its container's. */
	struct b4ns_config *config;
};

typedef struct b4ns_oci_settings oci_settings;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(oci_settings, b4ns_oci_settings_free)

/* Checks the settings. The result has no effect until it is placed or bound. */
struct registration *registration_new(struct daemon *daemon, enum registration_kind kind,
				      const char *id, const oci_settings *settings, GError **error);
/* Takes one out of what the last worker stored. NULL if its record cannot be read. */
struct registration *registration_restore(struct daemon *daemon, GHashTable *fds, const char *name);
/* Reads words and ports anew, after a change to the record's settings. */
bool registration_read_settings(struct registration *registration, GError **error);
/* Copies "name", "netns" and "enginePorts" into the record. */
void registration_take_details(struct registration *registration, JsonObject *from);
/* Makes sure that registration_save() will not lack a descriptor. */
bool registration_prepare(struct registration *registration, GError **error);
void registration_save(struct registration *registration);
/* Removes it from the store, and frees it. */
void registration_free(struct registration *registration);

/* The values that it has for one key; borrowed strings. */
GPtrArray *registration_list_values(const struct registration *registration, const char *key);
/* Whether it is a pod's, and the process is in that pod. */
bool registration_has_process(const struct registration *registration, pid_t pid);

typedef struct registration registration_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(registration_t, registration_free)
