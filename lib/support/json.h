#pragma once

#include <json-glib/json-glib.h>

#include "fail.h"

enum { JSON_DEEPEST = 64 };

/*
 * The text must be one object and nothing else. Returns NULL and sets error otherwise. A number
 * from 2^63 up is held as the gint64 with the same bits.
 */
JsonObject *json_read_object(const char *text, size_t length, GError **error);

/*
 * Sets *member to the member, or to NULL if it is missing or null. Fails if it has another type
 * than this: G_TYPE_STRING, G_TYPE_INT64, G_TYPE_BOOLEAN, JSON_TYPE_OBJECT or JSON_TYPE_ARRAY.
 */
bool json_read_member(JsonObject *object, const char *name, GType type, JsonNode **member,
		      GError **error);
/* The same for an array in which every element has this type. */
bool json_read_list(JsonObject *object, const char *name, GType type, JsonArray **list,
		    GError **error);
/* Sets *text to a string member, or to NULL if it is missing. */
bool json_read_string(JsonObject *object, const char *name, const char **text, GError **error);
/* Sets *number to a member from 0 to most, or to 0 if it is missing. */
bool json_read_number(JsonObject *object, const char *name, gint64 most, gint64 *number,
		      GError **error);

/* Whether Go's decoder, which ignores case, takes this member for name, which is in ASCII. */
bool json_names_match(const char *member, const char *name);
/*
 * Renames each member that matches one of these names to that name, so that the functions here
 * find what an engine would. Fails if two such members differ in value. object may be NULL.
 */
bool json_fold_names(JsonObject *object, const char *const *names, GError **error);

/* The names of members within members. */
#define PATH(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* These give NULL, "" or 0 for what is missing or of another type. object may be NULL. */
JsonNode *json_find(JsonObject *object, const char *const *path, GType type);
const char *json_find_string(JsonObject *object, const char *const *path);
JsonObject *json_find_object(JsonObject *object, const char *const *path);
const char *json_get_text(JsonObject *object, const char *name);
gint64 json_get_number(JsonObject *object, const char *name);
bool json_get_flag(JsonObject *object, const char *name);
JsonArray *json_get_list(JsonObject *object, const char *name, GType type);

/* These add an empty object or list, and return it borrowed. */
JsonObject *json_append_object(JsonArray *list);
JsonArray *json_add_list(JsonObject *object, const char *name);

/* 0 for NULL. */
guint json_list_length(JsonArray *list);
char *json_print_object(JsonObject *object, bool pretty);
/* For a list of strings. */
bool json_list_has(JsonArray *list, const char *text);
void json_list_remove(JsonArray *list, const char *text);
/* The copy shares the lists and objects inside with the original. */
JsonObject *json_copy_object(JsonObject *object);
