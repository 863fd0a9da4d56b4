/* Reads and edits an OCI runtime configuration. */
#include "spec.h"

#include <errno.h>
#include <fcntl.h>

#include "json-edit.h"
#include "system.h"
#include "text.h"

void spec_clear(struct spec *spec)
{
	if (spec->text)
		g_string_free(spec->text, TRUE);
	g_clear_pointer(&spec->root, json_object_unref);
}

static bool fold_names(JsonObject *root, GError **error)
{
	return json_fold_names(root, PATH("annotations", "linux", "mounts", "hostname", "process"),
			       error) &&
	       json_fold_names(json_find_object(root, PATH("linux")), PATH("namespaces", "seccomp"),
			       error) &&
	       json_fold_names(json_find_object(root, PATH("linux", "seccomp")),
			       PATH("listenerPath", "listenerMetadata"), error);
}

bool spec_read(struct spec *spec, int fd, GError **error)
{
	spec->text = g_string_new(NULL);
	if (!fd_read_all(fd, spec->text, SIZE_MAX))
		return fail(error, "%s", g_strerror(errno));
	spec->root = json_read_object(spec->text->str, spec->text->len, error);
	return spec->root && fold_names(spec->root, error);
}

bool spec_read_bundle(struct spec *spec, const char *bundle, GError **error)
{
	g_autofree char *path = g_build_filename(bundle, "config.json", NULL);
	auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 ? fail(error, "%s", g_strerror(errno)) : spec_read(spec, fd, error))
		return true;
	g_prefix_error(error, "cannot read %s: ", path);
	return false;
}

bool spec_write_bundle(const struct spec *spec, const char *bundle, GError **error)
{
	g_autofree char *path = g_build_filename(bundle, "config.json", NULL);
	auto_fd fd = open(path, O_WRONLY | O_CLOEXEC);

	return (fd >= 0 && system_rewrite(fd, spec->text->str)) ||
	       fail(error, "cannot write %s: %s", path, g_strerror(errno));
}

JsonObject *spec_pick(JsonNode *list, const char *name, const char *value)
{
	JsonArray *all = list && JSON_NODE_HOLDS_ARRAY(list) ? json_node_get_array(list) : NULL;

	for (guint i = 0; i < json_list_length(all); i++) {
		JsonNode *node = json_array_get_element(all, i);
		JsonObject *object =
			JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : NULL;

		if (g_strcmp0(json_find_string(object, PATH(name)), value) == 0)
			return object;
	}
	return NULL;
}

const char *spec_get_annotation(const struct spec *spec, const char *name)
{
	return json_find_string(spec->root, PATH("annotations", name));
}

char *spec_get_mount_folder(const struct spec *spec, const char *destination)
{
	JsonNode *mounts = json_find(spec->root, PATH("mounts"), JSON_TYPE_ARRAY);
	const char *source =
		json_find_string(spec_pick(mounts, "destination", destination), PATH("source"));

	return source ? g_path_get_dirname(source) : NULL;
}

const char *spec_get_namespace(const struct spec *spec, const char *type)
{
	JsonNode *all = json_find(spec->root, PATH("linux", "namespaces"), JSON_TYPE_ARRAY);
	JsonObject *entry = spec_pick(all, "type", type);
	const char *path = json_find_string(entry, PATH("path"));

	return entry && !path ? "" : path;
}

static GList *list_all_annotations(const struct spec *spec)
{
	JsonObject *all = json_find_object(spec->root, PATH("annotations"));

	return all ? json_object_get_members(all) : NULL;
}

GList *spec_list_annotations(const struct spec *spec)
{
	g_autoptr(GList) names = list_all_annotations(spec);
	GList *ours = NULL;

	for (const GList *name = names; name; name = name->next)
		if (g_str_equal(name->data, ANNOTATION) ||
		    g_str_has_prefix(name->data, ANNOTATION "."))
			ours = g_list_prepend(ours, name->data);
	return g_list_reverse(ours);
}

void spec_remove_annotation(struct spec *spec, const char *name)
{
	json_edit_remove(spec->text, PATH("annotations", name));
	json_object_remove_member(json_find_object(spec->root, PATH("annotations")), name);
}

bool spec_says(const struct spec *spec, const char *name, const char *truth)
{
	g_autofree char *value = g_strdup(spec_get_annotation(spec, name));

	return value && !g_strcmp0(text_spell_boolean(g_strstrip(value)), truth);
}

static enum choice choose(const struct spec *spec, struct b4ns_oci_settings *settings,
			  bool *has_rules)
{
	JsonObject *profile = json_find_object(spec->root, PATH("linux", "seccomp"));
	bool is_annotated = *b4ns_oci_settings_list(settings), is_off;

	/* With a listener, the metadata reaches whom it is for without our help. */
	if (!*json_get_text(profile, "listenerPath"))
		b4ns_oci_settings_add_metadata(settings, json_get_text(profile, "listenerMetadata"),
					       NULL);
	is_off = !g_strcmp0(b4ns_oci_settings_get(settings, "switch"), "false");
	/* With switching off, only a rule keeps a container from opting out. */
	b4ns_oci_settings_add(settings, "switch", "false", NULL);
	*has_rules = !b4ns_oci_settings_opt_out(settings);
	if (!is_annotated)
		return CHOICE_NONE;
	if (!is_off)
		return CHOICE_SWITCH;
	return spec_says(spec, ANNOTATION, "false") && !*has_rules ? CHOICE_OPT_OUT :
								     CHOICE_RULES_ONLY;
}

bool spec_get_choice(const struct spec *spec, enum choice *choice, bool *has_rules, GError **error)
{
	struct b4ns_oci_settings *settings = b4ns_oci_settings_new();
	g_autoptr(GList) names = list_all_annotations(spec);
	g_autofree char *cause = NULL;

	for (const GList *name = names; name; name = name->next) {
		const char *value = spec_get_annotation(spec, name->data);

		b4ns_oci_settings_add_annotation(settings, name->data, value ? value : "", NULL);
	}
	/* A container that has none of our annotations may have metadata for another program. */
	b4ns_oci_settings_check(settings, NULL, &cause);
	*choice = choose(spec, settings, has_rules);
	if (!cause && *choice != CHOICE_NONE)
		b4ns_oci_settings_check(settings, NULL, &cause);
	b4ns_oci_settings_free(settings);
	return !cause || fail(error, "%s", cause);
}

struct b4ns_oci_profile *spec_get_profile(const struct spec *spec, GError **error)
{
	struct b4ns_oci_profile *profile = NULL;
	g_autofree char *cause = NULL;

	if (b4ns_oci_profile_new_from_config(spec->text->str, spec->text->len, &profile, &cause) <
	    0)
		fail(error, "cannot use the container's seccomp profile: %s", cause);
	return profile;
}

bool spec_set_profile(struct spec *spec, const struct b4ns_oci_profile *profile, GError **error)
{
	g_autofree char *text = NULL, *cause = NULL;

	if (b4ns_oci_profile_print_config(profile, spec->text->str, spec->text->len, &text,
					  &cause) < 0)
		return fail(error, "%s", cause);
	g_string_assign(spec->text, text);
	return true;
}

JsonArray *spec_new_list(const char *const *strings)
{
	JsonArray *list = json_array_new();

	for (; strings && *strings; strings++)
		json_array_add_string_element(list, *strings);
	return list;
}

void spec_add_hook(struct spec *spec, const char *const *argv, const char *const *environment)
{
	g_autoptr(JsonObject) now = json_read_object(spec->text->str, spec->text->len, NULL);
	JsonNode *others = json_find(now, PATH("hooks", "createRuntime"), JSON_TYPE_ARRAY);
	g_autoptr(JsonNode) all = others ? json_node_ref(others) : json_from_string("[]", NULL);
	JsonObject *hook = json_object_new();
	g_autofree char *text = NULL;

	json_object_set_string_member(hook, "path", argv[0]);
	json_object_set_array_member(hook, "args", spec_new_list(argv));
	json_object_set_array_member(hook, "env", spec_new_list(environment));
	json_array_add_object_element(json_node_get_array(all), hook);
	text = json_to_string(all, FALSE);
	json_edit_set(spec->text, PATH("hooks", "createRuntime"), text);
}
