#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether this is the process of a pod's infra container, which only holds the namespaces. */
bool pods_is_infra(pid_t pid);

/* Notes that this member, of the pod whose infra container has this process, asks to be switched.
 */
void pods_remember(pid_t infra, const char *member);
/* Whether such a member has run before, and still exists. bundle is the infra container's. */
bool pods_has_asked(const char *bundle);
