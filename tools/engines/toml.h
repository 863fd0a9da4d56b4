#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * If the text sets key, which is dotted, to a list of strings, puts those in list's place, or after
 * its elements if the list has Podman's {append = true}. list must free its elements.
 */
bool toml_read_list(const char *text, const char *key, GPtrArray *list, GError **error);

/* Appends a dot and the part, in quotes if it needs them. Returns key. */
GString *toml_extend_key(GString *key, const char *part);

/* A table's header, or a key with its value. */
struct toml_statement {
	const char *key;     /* in full, as toml_extend_key() spells it */
	size_t table_length; /* how much of that is from the header */
	bool is_header;
	size_t start, value, end; /* offsets in the text */
};

/* Returns all of them in order, or NULL if the text is not TOML. */
GArray *toml_list_statements(const char *text, GError **error);
