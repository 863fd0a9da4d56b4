#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * If the text sets key, which is dotted, to a list of strings, puts those in list's place, or after
 * its elements if the list has Podman's {append = true}. list must free its elements.
 */
bool toml_read_list(const char *text, const char *key, GPtrArray *list, GError **error);
