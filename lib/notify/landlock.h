#pragma once

#include "model/container.h"
#include "notify/call.h"

/* The Landlock rulesets that a container's programs have put themselves under. */
struct landlock *landlock_new(struct b4ns_container *container);
void landlock_free(struct landlock *landlock);

/* Takes ruleset, our copy of the one that the thread is about to enforce. It may be negative. */
void landlock_note(struct landlock *landlock, pid_t tid, int ruleset);

/* Whether the thread may be under rules. Then only the kernel can say what it may do. */
bool landlock_may_confine(const struct landlock *landlock, pid_t tid);

/* The same for the call's thread; also true if its SELinux label is not its socket's. */
bool call_may_be_confined(struct call *call);
enum b4ns_reason call_why_confined(const struct call *call);

/* A new array of borrowed descriptors: the rulesets of the thread's process and its ancestors. */
GArray *landlock_find_rulesets(const struct landlock *landlock, pid_t tid);
/* Puts the caller under them. Safe in a helper. */
bool landlock_enforce(const GArray *rulesets);
