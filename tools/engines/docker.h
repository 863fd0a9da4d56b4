#pragma once

#include "spec.h"
#include "takeover.h"

/* Whether the process has a way out. Docker opens the ports of no other container. */
bool docker_has_gateway(pid_t pid);
/* The struct mapping of each port that Docker now leads to the process's network. */
GArray *docker_list_mappings(pid_t pid);
/* Whether the container was made with a seccomp profile other than the default. */
bool docker_was_given_profile(const struct spec *spec);
/* Whether it was made without -p and -P. */
bool docker_has_no_ports(const struct spec *spec);
/* A new string, or NULL. */
char *docker_find_name(const struct spec *spec);
/* Adds those that the container was made with. They have no address, so they stay slow. */
void docker_add_requested(GArray *mappings, const struct spec *spec);
/* Has Docker's programs drop the connections to this socket that they keep for later. */
void docker_hang_up(const char *socket);
