#pragma once

#include "spec.h"

/* A member has asked to be switched. */
#define PODS_HAS_ASKED "bypass4netns-member"
/* A member needs the ports to stay with the engine. */
#define PODS_KEEPS_PORTS "bypass4netns-engine-ports"

/* Whether this is a pod's infra container, which only holds the namespaces. */
bool pods_is_infra(pid_t pid);
bool pods_is_infra_spec(const struct spec *spec);

/* The bundle of the container that has this process, or NULL. */
char *pods_find_folder(pid_t pid);
/* Leaves one of the marks above in the bundle of the container whose network member has joined. */
void pods_mark(const char *folder, const char *mark, const char *member);
/* Whether the bundle has that mark from a member that still exists. folder may be NULL. */
bool pods_has_mark(const char *folder, const char *mark);
