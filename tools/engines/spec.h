#pragma once

#include "bypass4netns-oci.h"
#include "json.h"

#define ANNOTATION "bypass4netns"

/* A container's config.json, on its way to the runtime. */
struct spec {
	GString *text;
	JsonObject *root; /* as it came, less the profile's rules */
};

/* What a container's annotations ask for. */
enum choice {
	CHOICE_NONE, /* it has none of ours */
	CHOICE_SWITCH,
	CHOICE_RULES_ONLY, /* no switching, but it has settings that need a supervisor */
	CHOICE_OPT_OUT,
};

typedef struct b4ns_oci_profile profile_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_t, b4ns_oci_profile_free)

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

/* The names of those that are ours. */
GList *spec_list_annotations(const struct spec *spec);
void spec_remove_annotation(struct spec *spec, const char *name);
/* Whether this annotation is "true" or "false", as asked, in any spelling of that value. */
bool spec_says(const struct spec *spec, const char *name, const char *truth);
/* Fails on an annotation that is wrong, or whose name is nearly one of ours. */
bool spec_get_choice(const struct spec *spec, enum choice *choice, bool *has_rules, GError **error);

/* A container with no profile, such as a privileged one, gets one that allows everything. */
struct b4ns_oci_profile *spec_get_profile(const struct spec *spec, GError **error);
bool spec_set_profile(struct spec *spec, const struct b4ns_oci_profile *profile, GError **error);
/* Adds a createRuntime hook. argv[0] is its path. */
void spec_add_hook(struct spec *spec, const char *const *argv, const char *const *environment);
JsonArray *spec_new_list(const char *const *strings);
