#pragma once

#include "json.h"

/*
 * What "podman info" says. runtime, which may be NULL, chooses another than the default. With
 * as_before, Podman does not see our drop-in file.
 */
JsonObject *podman_info_ask(const char *runtime, bool as_before, GError **error);
/* Whether its containers.conf can add to a list, with {append = true}. */
bool podman_info_can_append(JsonObject *info);
/* The forwarder that this Podman runs without us, or NULL. */
char *podman_info_find_helper(JsonObject *info, const char *name);
