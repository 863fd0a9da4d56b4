#pragma once

#include "daemon.h"
#include "oci.h"

/*
 * Supervises a filter that a runtime handed over. bypass is the id of the claim on whose listener
 * it came, or NULL. Returns 0 or a negative errno.
 */
int admit(struct daemon *daemon, const struct oci_message *message, int notify_fd,
	  const char *bypass);
/* The container that has this member, and this process unless pid is 0; or NULL. */
struct b4ns_container *admit_find_member(const struct daemon *daemon, const char *id, pid_t pid);
/* The container in the process's network namespace, unless that is the host's; or NULL. */
struct b4ns_container *admit_find_network(const struct daemon *daemon, pid_t pid);
/* The newest that the library knows by this name, which is its first member's id; or NULL. */
struct b4ns_container *admit_find_name(const struct daemon *daemon, const char *name);
