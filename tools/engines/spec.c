/* Reads an OCI runtime configuration. */
#include "spec.h"

#include <errno.h>
#include <fcntl.h>

#include "splice.h"
#include "system.h"

void spec_clear(struct spec *spec)
{
	if (spec->text)
		g_string_free(spec->text, TRUE);
	g_clear_pointer(&spec->root, json_object_unref);
}

bool spec_read(struct spec *spec, int fd, GError **error)
{
	spec->text = g_string_new(NULL);
	if (!fd_read_all(fd, spec->text, SIZE_MAX))
		return fail(error, "%s", g_strerror(errno));
	spec->root = json_read_object(spec->text->str, spec->text->len, error);
	return spec->root != NULL;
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

bool spec_is_ours(const char *annotation)
{
	return g_str_equal(annotation, ANNOTATION) || g_str_has_prefix(annotation, ANNOTATION ".");
}

GList *spec_list_annotations(const struct spec *spec)
{
	JsonObject *all = json_find_object(spec->root, PATH("annotations"));

	return all ? json_object_get_members(all) : NULL;
}

/* The daemon judges the values, and the names that begin as ours do. */
bool spec_get_wish(const struct spec *spec, enum wish *wish, GError **error)
{
	g_autoptr(GList) names = spec_list_annotations(spec);
	const char *bare = spec_get_annotation(spec, ANNOTATION);

	*wish = WISH_NONE;
	for (const GList *name = names; name; name = name->next) {
		if (spec_is_ours(name->data))
			*wish = bare && g_ascii_strcasecmp(bare, "false") == 0 ? WISH_OFF : WISH_ON;
		else if (g_ascii_strncasecmp(name->data, "bypass4", strlen("bypass4")) == 0)
			return fail(error,
				    "bad annotation '%s': expected " ANNOTATION " or " ANNOTATION
				    ".SETTING",
				    (const char *)name->data);
	}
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
	splice_set(spec->text, PATH("hooks", "createRuntime"), text);
}
