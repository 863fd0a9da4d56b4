#pragma once

#include <glib.h>

#include "model/port.h"

/* The settings that have one value. A config inherits each until it sets it. */
enum choice {
	CHOICE_IGNORE_BIND,
	CHOICE_STRICT,
	CHOICE_SWITCHING,
	CHOICE_DEFAULT_DENY,
	CHOICE_PEERS,
	CHOICE_UDP,
	CHOICE_STANDALONE,
	CHOICE_TCP_TRAPS,
	CHOICE_HOST_CLIENTS,
	CHOICE_SKIP_TUNNELS,
	CHOICE_ACCEPT_TRAPS,
	CHOICE_HOST_LISTENERS,
	CHOICE_NO_PORTS,
	CHOICE_COUNT,
};

enum { INHERITED = -1 };
enum udp_level { UDP_OFF, UDP_CONNECTED, UDP_ALL };
/* The address that a client on the host's loopback seems to have. */
enum host_clients { HOST_CLIENTS_GATEWAY, HOST_CLIENTS_CONTAINER };

/* What one config sets, or a change to that. */
struct settings {
	int choices[CHOICE_COUNT];
	GPtrArray *ports;	       /* struct port, in the order given */
	GHashTable *by_host;	       /* the same as a set, by the host's side */
	GHashTable *by_container_port; /* -> GPtrArray of the same */
	GArray *ignored;	       /* struct subnet */
	GArray *rules;		       /* struct rule */
	GArray *addresses;	       /* struct in6_addr */
	GHashTable *rewrites;	       /* see policy/rewrite.h */
	bool has_tcp_port, has_denial;
};

void settings_init(struct settings *settings);
void settings_clear(struct settings *settings);

typedef struct settings settings_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(settings_t, settings_clear)

/*
 * Reads one setting into change, which is to be added to base. Ports go to mappings instead, since
 * they have yet to be reserved. Returns NULL, or a new message.
 */
char *settings_parse(struct settings *change, const struct settings *base, GArray *mappings,
		     const char *key, const char *value);
void settings_merge(struct settings *settings, const struct settings *change);
/* As key=value lines. */
char *settings_serialize(const struct settings *settings);

/* Takes the reference. */
void settings_add_port(struct settings *settings, struct port *port);
/* Those in the set, which are struct port. */
void settings_remove_ports(struct settings *settings, GHashTable *unwanted);
/* The port with the mapping's host side, or NULL. */
struct port *settings_find_port(const struct settings *settings, const struct mapping *mapping);
