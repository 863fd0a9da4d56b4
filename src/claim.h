#pragma once

#include "daemon.h"
#include "json.h"

/* Stored, so new kinds go at the end. */
enum claim_kind {
	CLAIM_MEMBER,	   /* a container that was handed over */
	CLAIM_RESERVATION, /* one that is about to be */
	CLAIM_POD,	   /* a network namespace */
	CLAIM_BYPASS,	   /* one of nerdctl's containers */
};

struct claim {
	struct daemon *daemon;
	enum claim_kind kind;
	const char *id;
	char key[17];	    /* its name in the store, and a reservation's token */
	JsonObject *record; /* all that outlives a crash */
	int record_fd;
	int fd;	    /* a pod's net/dev, a bypass's listener, or -1 */
	int holder; /* a pidfd of the process that it ends with, or -1 */
	gint64 due; /* when a reservation ends, or a pod tries for its ports again; or 0 */
	unsigned int retries;
	struct b4ns_config *held; /* has the ports while there is no container */
	struct b4ns_config *heir; /* a pod's container's, to have them once that has ended */
	struct b4ns_container *container; /* what it applies to, or NULL */
};

/* Takes the claims out of the store. The next two go before and after b4ns_context_resume(). */
void claims_open(struct daemon *daemon, GHashTable *store);
void claims_hold_waiting(struct daemon *daemon);
void claims_find_resumed(struct daemon *daemon);
/* Passes them all to the daemon's store. */
void claims_store(struct daemon *daemon);
/* Leaves the store as it is. */
void claims_close(struct daemon *daemon);
/* Call claims_settle() when this is readable. */
int claims_get_fd(const struct daemon *daemon);
/* Ends the claims whose time, process or container is gone. */
void claims_settle(struct daemon *daemon);
/* The same, but only if a container has been detached. It costs nothing otherwise. */
void claims_notice_ends(struct daemon *daemon);

/* Oldest first; NULL past the last. */
struct claim *claims_get(const struct daemon *daemon, guint index);
/* The newest of this kind with this id, or NULL. */
struct claim *claims_find(const struct daemon *daemon, enum claim_kind kind, const char *id);

/* Takes fd; holder may be 0. The claim is the daemon's until claim_end(). */
struct claim *claim_new(struct daemon *daemon, enum claim_kind kind, const char *id,
			const GArray *settings, int fd, pid_t holder);
/* Gives up its ports and frees it. Takes NULL. */
void claim_end(struct claim *claim);
/* Copies "name", "netns" and "enginePorts" into the record. */
void claim_take_details(struct claim *claim, JsonObject *from);
/* After a change to the record. */
void claim_save(struct claim *claim);
/* Whether it is a pod's, and the process is in that pod. */
bool claim_has_process(const struct claim *claim, pid_t pid);

/* The claim now lasts no longer than the container, or for a pod, is met by it. */
void claim_bind(struct claim *claim, struct b4ns_container *container);
/* A member ends. A pod keeps its ports for its next container. nerdctl asks anew for each. */
void claim_lose_container(struct claim *claim);
/* Applies it to the container, or with NULL holds it. On failure the claim is ended. */
bool claim_place(struct claim *claim, struct b4ns_container *container, GError **error);

/* In claim-settings.c. An array of struct setting, as a record has it. */
JsonArray *claim_write_settings(const GArray *settings);
/* The values that it has for one key; borrowed strings. */
GPtrArray *claim_list_values(const struct claim *claim, const char *wanted);
/* Checks the settings and reserves the ports, for a container that is yet to come. */
bool claim_hold(struct claim *claim, GError **error);
/* The same, with the heir and the ports that are in it. Returns false if that cannot be done. */
bool claim_inherit(struct claim *claim);
/* Lets go of what it held, and adds all of its settings that it can. Reports the first failure. */
bool claim_apply(struct claim *claim, struct b4ns_config *config, GError **error);
/* From its container, but for those that another claim has too. */
void claim_withdraw_ports(const struct claim *claim);
