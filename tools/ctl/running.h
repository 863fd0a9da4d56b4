#pragma once

#include "json.h"

/* A container that one of the user's rootless engines is running. */
struct running {
	const struct engine_cli *engine;
	char *id, *name;
	char *pod;     /* its name, or "" */
	bool is_infra; /* it only holds its pod's namespaces */
	char *ports;   /* as its engine lists them */
};

/* These take the name of an engine: "podman", "docker" or "nerdctl". */
bool running_is_up(const char *name);
/* The start of a command for the user's rootless one. */
GStrvBuilder *running_begin_command(const char *name);
/* The flag that has a new container switched, as one word. */
char *running_get_opt_in(const char *name);

/* Asks each engine that is in use, once. The list holds struct running, and lasts. */
const GPtrArray *running_list(void);
/* NULL if there is none. */
const struct running *running_find_id(const char *id);
/* Those with this name or in this pod, or else the only one whose id starts so. NULL means all. */
GPtrArray *running_list_called(const char *word);
/* Whether its engine has published this TCP port of the container's. */
bool running_publishes(const struct running *container, unsigned int port);
/* An item of "unswitched" in b4nsctl's JSON. */
JsonObject *running_describe_unswitched(const struct running *container);
