/* Reading JSON that someone else wrote. json-glib recurses, leaks what it has built when it meets
 * an error, and warns about a wrong type. */
#include "json.h"

#define SPACE " \t\r\n"

enum { DEEPEST = 64 };

const char *json_frame_scan(struct json_frame *frame, const char *text, size_t length)
{
	for (; frame->length < length && !frame->complete; frame->length++) {
		char next = text[frame->length];

		frame->line += next == '\n';
		if (!next)
			return "it has a NUL byte, and so is not JSON in UTF-8";
		if (frame->in_string) {
			frame->in_string = frame->escaped || next != '"';
			frame->escaped = !frame->escaped && next == '\\';
		} else if (!frame->depth && next != '{' && !g_ascii_isspace(next)) {
			return next & 0x80 ? "it is not JSON in plain UTF-8" :
					     "it is not a JSON object";
		} else if (next == '\'' || next == '/' || next == '#') {
			/* json-glib would take these for strings and comments, and we would not. */
			return "JSON has no comments or single quotes";
		} else if (next == '"') {
			frame->in_string = true;
		} else if ((next == '{' || next == '[') && ++frame->depth > DEEPEST) {
			return "it is nested too deeply";
		} else if (next == '}' || next == ']') {
			frame->complete = --frame->depth == 0;
		}
	}
	return NULL;
}

/*
 * The grammar, for text that has been framed: so the depth is bounded, and every scan meets a quote
 * or the last brace. Each moves *at past its part or to the fault, and returns NULL or the fault.
 */
static bool take(const char **at, const char *any)
{
	bool found = strchr(any, **at) != NULL;

	*at += found;
	return found;
}

static bool take_all(const char **at, const char *any)
{
	const char *start = *at;

	while (take(at, any))
		;
	return *at > start;
}

static bool take_word(const char **at, const char *word)
{
	for (; *word; word++, ++*at)
		if (**at != *word)
			return false;
	return true;
}

/* The four digits of a \u escape, or -1. */
static int take_unit(const char **at)
{
	int unit = 0;

	for (int i = 0; i < 4; i++, ++*at) {
		if (!g_ascii_isxdigit(**at))
			return -1;
		unit = unit * 16 + g_ascii_xdigit_value(**at);
	}
	return unit;
}

static const char *skip_string(const char **at)
{
	while (!take(at, "\"")) {
		int unit;

		if ((unsigned char)**at < ' ')
			return "a string has a line break or another control character";
		if (*(*at)++ != '\\' || take(at, "\"\\/bfnrt"))
			continue;
		unit = take(at, "u") ? take_unit(at) : -1;
		if (unit < 0)
			return "a string has a bad escape";
		if (unit >> 11 == 0xd800 >> 11 && (unit >= 0xdc00 || !take_word(at, "\\u") ||
						   take_unit(at) >> 10 != 0xdc00 >> 10))
			return "a string has half of a surrogate pair";
	}
	return NULL;
}

static bool take_number(const char **at)
{
	take(at, "-");
	if ((!take(at, "0") && !take_all(at, G_CSET_DIGITS)) ||
	    (take(at, ".") && !take_all(at, G_CSET_DIGITS)))
		return false;
	if (!take(at, "eE"))
		return true;
	take(at, "+-");
	return take_all(at, G_CSET_DIGITS);
}

static bool take_scalar(const char **at)
{
	if (**at == 't' || **at == 'f')
		return take_word(at, **at == 't' ? "true" : "false");
	return **at == 'n' ? take_word(at, "null") : take_number(at);
}

static bool take_mark(const char **at, const char *mark)
{
	take_all(at, SPACE);
	return take(at, mark);
}

static const char *skip_name(const char **at)
{
	const char *problem = take_mark(at, "\"") ? skip_string(at) : "expected a name in quotes";

	return problem || take_mark(at, ":") ? problem : "expected ':'";
}

static const char *skip_value(const char **at) /* NOLINT(misc-no-recursion) */
{
	bool is_object = take_mark(at, "{");
	const char *end = is_object ? "}" : "]", *problem;

	if (!is_object && take(at, "\""))
		return skip_string(at);
	if (!is_object && !take(at, "["))
		return take_scalar(at) ? NULL : "expected a value";
	if (take_mark(at, end))
		return NULL;
	do {
		problem = is_object ? skip_name(at) : NULL;
		problem = problem ? problem : skip_value(at);
	} while (!problem && take_mark(at, ","));
	return problem || take_mark(at, end) ? problem : "expected ',' or a closing bracket";
}

static bool check_grammar(const char *text, GError **error)
{
	const char *at = text, *problem = skip_value(&at);
	unsigned int line = 1;

	for (; problem && text < at; text++)
		line += *text == '\n';
	return !problem || fail(error, "line %u: %s", line, problem);
}

static bool check_frame(const char *text, size_t length, GError **error)
{
	struct json_frame frame = { 0 };
	const char *problem = json_frame_scan(&frame, text, length);

	if (!problem && !frame.complete)
		problem = frame.depth ? "it ends before the JSON does" : "it is empty";
	for (size_t i = frame.length; !problem && i < length; i++)
		if (!text[i] || !strchr(SPACE, text[i]))
			problem = "there is more after the JSON object";
	return !problem || fail(error, "line %u: %s", frame.line + 1, problem);
}

bool json_check_object(const char *text, size_t length, GError **error)
{
	return check_frame(text, length, error) && check_grammar(text, error);
}

JsonObject *json_read_object(const char *text, size_t length, GError **error)
{
	g_autoptr(JsonParser) parser = json_parser_new();
	g_autoptr(GError) failure = NULL;
	JsonNode *root;

	if (!json_check_object(text, length, error))
		return NULL;
	if (!json_parser_load_from_data(parser, text, (gssize)length, &failure)) {
		const char *rest = failure->message;
		bool placed = g_str_has_prefix(rest, "<data>:");

		fail(error, "%s%s", placed ? "line " : "", rest + (placed ? strlen("<data>:") : 0));
		return NULL;
	}
	root = json_parser_get_root(parser);
	if (root && JSON_NODE_HOLDS_OBJECT(root))
		return json_node_dup_object(root);
	fail(error, "it is not a JSON object");
	return NULL;
}

static const char *name_type(GType type)
{
	if (type == G_TYPE_STRING)
		return "a string";
	if (type == G_TYPE_INT64)
		return "a whole number";
	if (type == G_TYPE_BOOLEAN)
		return "true or false";
	return type == JSON_TYPE_OBJECT ? "an object" : "a list";
}

static bool check_type(JsonNode *node, GType type, const char *what, const char *name,
		       GError **error)
{
	g_autofree char *found = NULL;

	if (json_node_get_value_type(node) == type)
		return true;
	found = json_to_string(node, FALSE);
	return fail(error, "%s\"%s\" must be %s, not %.60s", what, name, name_type(type), found);
}

bool json_read_member(JsonObject *object, const char *name, GType type, JsonNode **member,
		      GError **error)
{
	*member = json_object_get_member(object, name);
	if (*member && JSON_NODE_HOLDS_NULL(*member))
		*member = NULL;
	return !*member || check_type(*member, type, "", name, error);
}

bool json_read_list(JsonObject *object, const char *name, GType type, JsonArray **list,
		    GError **error)
{
	JsonNode *member;

	*list = NULL;
	if (!json_read_member(object, name, JSON_TYPE_ARRAY, &member, error))
		return false;
	*list = member ? json_node_get_array(member) : NULL;
	for (guint i = 0; *list && i < json_array_get_length(*list); i++)
		if (!check_type(json_array_get_element(*list, i), type, "each of ", name, error))
			return false;
	return true;
}

bool json_read_string(JsonObject *object, const char *name, const char **text, GError **error)
{
	JsonNode *member;

	if (!json_read_member(object, name, G_TYPE_STRING, &member, error))
		return false;
	*text = member ? json_node_get_string(member) : NULL;
	return true;
}

bool json_read_number(JsonObject *object, const char *name, gint64 most, gint64 *number,
		      GError **error)
{
	JsonNode *member;

	if (!json_read_member(object, name, G_TYPE_INT64, &member, error))
		return false;
	*number = member ? json_node_get_int(member) : 0;
	return (*number >= 0 && *number <= most) ||
	       fail(error, "\"%s\" %" G_GINT64_FORMAT " is not from 0 to %" G_GINT64_FORMAT, name,
		    *number, most);
}

bool json_names_match(const char *member, const char *name)
{
	enum { LONG_S = 0x17f, KELVIN_SIGN = 0x212a };

	for (; *member && *name; member = g_utf8_next_char(member), name++) {
		gunichar letter = g_utf8_get_char(member);

		/* These two are all that Unicode folds to ASCII. */
		letter = letter == LONG_S ? 's' : letter == KELVIN_SIGN ? 'k' : letter;
		if (letter > 127 || g_ascii_tolower((char)letter) != g_ascii_tolower(*name))
			return false;
	}
	return !*member && !*name;
}

bool json_fold_names(JsonObject *object, const char *const *names, GError **error)
{
	g_autoptr(GList) members = object ? json_object_get_members(object) : NULL;

	for (const GList *item = members; item; item = item->next) {
		const char *const *name = names;
		JsonNode *other;

		while (*name && !json_names_match(item->data, *name))
			name++;
		if (!*name || g_str_equal(item->data, *name))
			continue;
		other = json_object_get_member(object, *name);
		if (other && !json_node_equal(other, json_object_get_member(object, item->data)))
			return fail(error,
				    "\"%s\" is given twice, once as \"%s\", with different values",
				    *name, (const char *)item->data);
		if (!other)
			json_object_set_member(object, *name,
					       json_object_dup_member(object, item->data));
		json_object_remove_member(object, item->data);
	}
	return true;
}

JsonNode *json_find(JsonObject *object, const char *const *path, GType type)
{
	JsonNode *node = NULL;

	for (; *path; path++) {
		if (!object || !json_read_member(object, *path, path[1] ? JSON_TYPE_OBJECT : type,
						 &node, NULL))
			return NULL;
		object = node && path[1] ? json_node_get_object(node) : NULL;
	}
	return node;
}

const char *json_find_string(JsonObject *object, const char *const *path)
{
	JsonNode *node = json_find(object, path, G_TYPE_STRING);

	return node ? json_node_get_string(node) : NULL;
}

JsonObject *json_find_object(JsonObject *object, const char *const *path)
{
	JsonNode *node = json_find(object, path, JSON_TYPE_OBJECT);

	return node ? json_node_get_object(node) : NULL;
}

const char *json_get_text(JsonObject *object, const char *name)
{
	const char *text = json_find_string(object, PATH(name));

	return text ? text : "";
}

gint64 json_get_number(JsonObject *object, const char *name)
{
	JsonNode *node = json_find(object, PATH(name), G_TYPE_INT64);

	return node ? json_node_get_int(node) : 0;
}

bool json_get_flag(JsonObject *object, const char *name)
{
	JsonNode *node = json_find(object, PATH(name), G_TYPE_BOOLEAN);

	return node && json_node_get_boolean(node);
}

JsonArray *json_get_list(JsonObject *object, const char *name, GType type)
{
	JsonArray *list;

	return object && json_read_list(object, name, type, &list, NULL) ? list : NULL;
}

JsonObject *json_append_object(JsonArray *list)
{
	JsonObject *object = json_object_new();

	json_array_add_object_element(list, object);
	return object;
}

JsonArray *json_add_list(JsonObject *object, const char *name)
{
	JsonArray *list = json_array_new();

	json_object_set_array_member(object, name, list);
	return list;
}

guint json_list_length(JsonArray *list)
{
	return list ? json_array_get_length(list) : 0;
}

char *json_print_object(JsonObject *object, bool pretty)
{
	g_autoptr(JsonNode) node = json_node_init_object(json_node_alloc(), object);

	return json_to_string(node, pretty);
}

bool json_list_has(JsonArray *list, const char *text)
{
	for (guint i = 0; i < json_list_length(list); i++)
		if (g_str_equal(json_array_get_string_element(list, i), text))
			return true;
	return false;
}

void json_list_remove(JsonArray *list, const char *text)
{
	for (guint i = json_list_length(list); i-- > 0;)
		if (g_str_equal(json_array_get_string_element(list, i), text))
			json_array_remove_element(list, i);
}

JsonObject *json_copy_object(JsonObject *object)
{
	g_autoptr(GList) names = json_object_get_members(object);
	JsonObject *copy = json_object_new();

	for (const GList *item = names; item; item = item->next)
		json_object_set_member(copy, item->data,
				       json_object_dup_member(object, item->data));
	return copy;
}
