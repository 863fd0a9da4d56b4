/*
 * Changes one member of a JSON text and leaves every other byte alone. Printing a parsed tree would
 * lose a user's layout, and json-glib cannot hold the unsigned 64-bit limits of a config.json.
 */
#include "json-edit.h"

#define SPACE " \t\r\n"

/* Offsets. A member begins at its comma, or after the brace if it is the first. */
struct member {
	size_t begin, name, value, end;
};

static size_t skip_space(const char *text, size_t at)
{
	return at + strspn(text + at, SPACE);
}

static size_t skip_value(const char *text, size_t at)
{
	unsigned int depth = 0;

	if (!strchr("\"{[", text[at]))
		return at + strcspn(text + at, SPACE ",}");
	do {
		if (text[at] == '"')
			for (at++; text[at] != '"'; at++)
				at += text[at] == '\\';
		depth += text[at] == '{' || text[at] == '[';
		depth -= text[at] == '}' || text[at] == ']';
		at++;
	} while (depth);
	return at;
}

/* As in Go, the last of a name counts. Without one, gives the object's last member, if any. */
static bool find(const char *text, size_t object, const char *name, struct member *member)
{
	g_autofree char *quoted = json_quote(name);
	struct member next = { object + 1, object + 1, object + 1, object + 1 };
	bool found = false;

	*member = next;
	for (;;) {
		next.begin = next.end;
		next.name = next.end + strspn(text + next.end, SPACE ",");
		if (text[next.name] != '"')
			return found;
		next.value = skip_value(text, next.name);
		next.value += strspn(text + next.value, SPACE ":");
		next.end = skip_value(text, next.value);
		if (strncmp(text + next.name, quoted, strlen(quoted)) == 0) {
			found = true;
			*member = next;
		} else if (!found) {
			*member = next;
		}
	}
}

/* Stops at the first name that is missing or last, or whose value is not an object. */
static bool descend(const char *text, const char *const **path, struct member *member)
{
	size_t object = skip_space(text, 0);

	for (; find(text, object, **path, member); ++*path) {
		if (!(*path)[1] || text[member->value] != '{')
			return true;
		object = member->value;
	}
	return false;
}

static char *nest(const char *const *path, const char *value)
{
	GString *text = g_string_new(NULL);
	size_t depth;

	for (depth = 0; path[depth]; depth++)
		g_string_append_printf(text, "{\"%s\": ", path[depth]);
	g_string_append(text, value);
	while (depth--)
		g_string_append_c(text, '}');
	return g_string_free(text, FALSE);
}

void json_edit_set(GString *text, const char *const *path, const char *value)
{
	struct member member;
	bool found = descend(text->str, &path, &member);
	g_autofree char *nested = nest(path + 1, value), *added = NULL;
	size_t indent = member.name;

	if (found) {
		g_string_erase(text, (gssize)member.value, (gssize)(member.end - member.value));
		g_string_insert(text, (gssize)member.value, nested);
		return;
	}
	while (g_ascii_isspace(text->str[indent - 1]))
		indent--;
	added = g_strdup_printf("%s%.*s\"%s\": %s", member.name < member.end ? "," : "",
				(int)(member.name - indent), text->str + indent, *path, nested);
	g_string_insert(text, (gssize)member.end, added);
}

char *json_edit_get(const GString *text, const char *const *path)
{
	struct member member;

	if (!descend(text->str, &path, &member) || path[1])
		return NULL;
	return g_strndup(text->str + member.value, member.end - member.value);
}

void json_edit_remove(GString *text, const char *const *path)
{
	struct member member;
	size_t after;

	if (!descend(text->str, &path, &member) || path[1])
		return;
	after = skip_space(text->str, member.end);
	if (text->str[member.begin - 1] == '{' && text->str[after] == ',')
		member.end = after + 1;
	g_string_erase(text, (gssize)member.begin, (gssize)(member.end - member.begin));
}

char *json_quote(const char *string)
{
	g_autoptr(JsonNode) node = json_node_init_string(json_node_alloc(), string);

	return json_to_string(node, FALSE);
}
