/* Follows a container's own files, such as DRIVER-containers/ID/userdata/hostname, to the rest. */
#include "storage.h"

#include "json-edit.h"

void storage_clear(struct stored *stored)
{
	g_free(stored->id);
	g_free(stored->name);
	g_clear_pointer(&stored->manifest, json_object_unref);
}

static JsonNode *read_file(const char *root, const char *driver, const char *rest)
{
	g_autofree char *path = g_strconcat(root, "/", driver, rest, NULL), *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? json_from_string(text, NULL) : NULL;
}

static bool read_entry(struct stored *stored, const char *root, const char *driver,
		       const char *file)
{
	g_autoptr(JsonNode) all = read_file(root, driver, file), manifest = NULL;
	JsonObject *entry = spec_pick(all, "id", stored->id);
	const char *image = json_find_string(entry, PATH("image"));
	g_autofree char *rest = g_strconcat("-images/", image, "/manifest", NULL);
	JsonArray *names;

	if (!entry)
		return false;
	if (json_read_list(entry, "names", G_TYPE_STRING, &names, NULL) && json_list_length(names))
		stored->name = g_strdup(json_array_get_string_element(names, 0));
	manifest = image ? read_file(root, driver, rest) : NULL;
	if (manifest && JSON_NODE_HOLDS_OBJECT(manifest))
		stored->manifest = json_node_dup_object(manifest);
	return true;
}

/* The storage is some folder above the container's root. */
static void search(struct stored *stored, const struct spec *spec, const char *driver)
{
	g_autofree char *root = g_strdup(json_find_string(spec->root, PATH("root", "path")));
	char *slash;

	while (root && (slash = strrchr(root, '/'))) {
		*slash = '\0';
		if (read_entry(stored, root, driver, "-containers/volatile-containers.json") ||
		    read_entry(stored, root, driver, "-containers/containers.json"))
			return;
	}
}

bool storage_look_up(const struct spec *spec, struct stored *stored)
{
	static const char *const files[] = { "/run/.containerenv", "/etc/hostname" };

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		g_autofree char *folder = spec_get_mount_folder(spec, files[i]);
		g_auto(GStrv) parts = g_regex_split_simple(
			"/(\\w+)-containers/([0-9a-f]{64})/userdata$", folder ? folder : "", 0, 0);

		if (g_strv_length(parts) < 3)
			continue;
		stored->id = g_strdup(parts[2]);
		search(stored, spec, parts[1]);
		return true;
	}
	return false;
}
