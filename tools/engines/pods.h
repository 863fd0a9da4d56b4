#pragma once

#include "storage.h"

/* Whether these are the words of a pod's infra container, which only holds the namespaces. */
bool pods_is_infra(const char *program, const char *argument);
bool pods_is_infra_process(pid_t pid);

/* Notes that this member, of the pod whose infra container has this process, asks to be switched.
 */
void pods_remember(pid_t infra, const char *member);
/* Whether such a member of this infra container's pod has run before, and still exists. */
bool pods_has_asked(const struct stored *infra);
