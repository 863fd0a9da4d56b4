#pragma once

#include "json.h"

/* text must be a JSON object that json_read_object() accepts. path is members' names, then NULL. */
void json_edit_set(GString *text, const char *const *path, const char *value);
/* A copy of the member's value as it is written, or NULL. */
char *json_edit_get(const GString *text, const char *const *path);
/* Undoes, byte for byte, a json_edit_set() that added the member to an object. */
void json_edit_remove(GString *text, const char *const *path);
/* The JSON for a string, which is also its TOML. */
char *json_quote(const char *string);
