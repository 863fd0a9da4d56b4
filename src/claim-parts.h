/* What the files behind claim.h share. */
#pragma once

#include "claim.h"

/* claims.c. The first takes the record and the descriptors; the second frees the claim. */
struct claim *claims_add(struct daemon *daemon, JsonObject *record, const char *key, int fd,
			 int holder);
void claims_remove(struct claim *claim);
/* Call this after an attach, for claims_notice_ends(). */
void claims_count_attached(struct daemon *daemon);
void claim_set_due(struct claim *claim, gint64 due);

/* claim.c */
void claim_take_container(struct claim *claim, struct b4ns_container *container);
/* As claim_hold(), for a claim that has been accepted: a failure is only logged. */
void claim_hold_again(struct claim *claim);

/* claim-store.c */
void claims_restore(struct daemon *daemon, GHashTable *store);
/* Has the store keep the claim's descriptors, or forget them. */
void claim_store_fds(const struct claim *claim, bool keep);
