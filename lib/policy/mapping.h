#pragma once

#include <glib.h>

#include "policy/address.h"

/* One published port. The host address :: stands for every address of both families. */
struct mapping {
	struct address host;
	uint16_t container_port;
	bool udp;
};

/* Where a listener takes connections. */
struct binding {
	struct address address;
	bool v6only;
	bool udp;
};

/* Appends a struct mapping for each port of the text. Returns NULL, or what is wrong with it. */
const char *mapping_parse(const char *text, GArray *mappings);
/* Returns a new string. */
char *mapping_format(const struct mapping *mapping);
bool mapping_shares_host(const struct mapping *a, const struct mapping *b);
bool mapping_equal(const struct mapping *a, const struct mapping *b);
/* Where on the host the mapping puts a listener that has this binding inside, if anywhere. */
bool mapping_place(const struct mapping *mapping, const struct binding *inside,
		   struct binding *host);

int binding_protocol(const struct binding *binding);
bool binding_takes_family(const struct binding *binding, int family);
bool binding_takes(const struct binding *binding, const struct address *destination);
bool binding_equal(const struct binding *a, const struct binding *b);
