/* nerdctl notes a container's ports for its own hook: in a file, or up to 2.0 in an annotation. */
#include "nerdctl-ports.h"

#include "takeover.h"

static char *read_notes(const struct spec *spec)
{
	g_autofree char *path = g_build_filename(spec_get_annotation(spec, NERDCTL_FOLDER),
						 "network-config.json", NULL);
	const char *list = spec_get_annotation(spec, "nerdctl/ports");
	char *text;

	if (list && *list)
		return g_strconcat("{\"portMappings\":", list, "}", NULL);
	return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("{}");
}

GArray *nerdctl_list_mappings(const struct spec *spec)
{
	g_autofree char *text = read_notes(spec);
	g_autoptr(JsonObject) notes = json_read_object(text, strlen(text), NULL);
	JsonArray *ports = json_get_list(notes, "portMappings", JSON_TYPE_OBJECT);
	GArray *mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));

	for (guint i = 0; i < json_list_length(ports); i++) {
		JsonObject *port = json_array_get_object_element(ports, i);
		struct mapping mapping = { .host = (int)json_get_number(port, "HostPort"),
					   .container =
						   (int)json_get_number(port, "ContainerPort") };

		g_strlcpy(mapping.ip, json_get_text(port, "HostIP"), sizeof(mapping.ip));
		if (g_str_equal(json_get_text(port, "Protocol"), "tcp"))
			g_array_append_val(mappings, mapping);
	}
	return mappings;
}
