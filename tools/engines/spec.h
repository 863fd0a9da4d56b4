#pragma once

#include "json.h"

#define ANNOTATION "bypass4netns"

/* A container's config.json, on its way to the runtime. */
struct spec {
	GString *text;
	JsonObject *root; /* as it came */
};

enum wish { WISH_NONE, WISH_ON, WISH_OFF };

typedef struct spec spec_t;
void spec_clear(struct spec *spec);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(spec_t, spec_clear)
bool spec_read(struct spec *spec, int fd, GError **error);
bool spec_read_bundle(struct spec *spec, const char *bundle, GError **error);
bool spec_write_bundle(const struct spec *spec, const char *bundle, GError **error);

/* The first object of a list in which this member has this value. */
JsonObject *spec_pick(JsonNode *list, const char *name, const char *value);
const char *spec_get_annotation(const struct spec *spec, const char *name);
/* The folder of the file that is mounted there. */
char *spec_get_mount_folder(const struct spec *spec, const char *destination);
/* "" for a new namespace of this type, and NULL for the runtime's own. */
const char *spec_get_namespace(const struct spec *spec, const char *type);

GList *spec_list_annotations(const struct spec *spec);
bool spec_is_ours(const char *annotation);
/* What the annotations ask for. Fails on a name that is nearly ours. */
bool spec_get_wish(const struct spec *spec, enum wish *wish, GError **error);
/* Adds a createRuntime hook. argv[0] is its path. */
void spec_add_hook(struct spec *spec, const char *const *argv, const char *const *environment);
JsonArray *spec_new_list(const char *const *strings);
