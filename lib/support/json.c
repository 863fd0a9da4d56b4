/*
 * Reads JSON that someone else wrote into json-glib's tree. Its own parser recurses without a
 * bound, takes comments, leaks when it meets an error, and cannot read a large unsigned number.
 */
#include "json.h"

#define SPACE " \t\r\n"

/* The grammar. Each moves *at past its part or to the fault, and returns NULL or the fault. */

static bool take(const char **at, const char *any)
{
	bool found = **at && strchr(any, **at);

	*at += found;
	return found;
}

static bool take_all(const char **at, const char *any)
{
	size_t length = strspn(*at, any);

	*at += length;
	return length;
}

static bool take_word(const char **at, const char *word)
{
	bool found = strncmp(*at, word, strlen(word)) == 0;

	*at += found ? strlen(word) : 0;
	return found;
}

static bool take_mark(const char **at, const char *mark)
{
	take_all(at, SPACE);
	return take(at, mark);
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

static const char *read_escape(const char **at, GString *text)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	int unit = take(at, letters) ? meanings[strchr(letters, (*at)[-1]) - letters] :
		   take(at, "u")     ? take_unit(at) :
				       -1;

	if (unit < 0)
		return "a string has a bad escape";
	if (unit >= 0xd800 && unit < 0xe000) {
		int low = unit < 0xdc00 && take_word(at, "\\u") ? take_unit(at) : -1;

		if (low < 0xdc00 || low >= 0xe000)
			return "a string has half of a surrogate pair";
		unit = 0x10000 + (unit - 0xd800) * 0x400 + (low - 0xdc00);
	}
	g_string_append_unichar(text, (gunichar)unit);
	return NULL;
}

/* From after its first quote. */
static const char *read_string(const char **at, GString *text)
{
	const char *problem = NULL;

	g_string_truncate(text, 0);
	while (!problem && **at != '"') {
		if ((unsigned char)**at < ' ')
			return "a string has a line break or another control character";
		if (take(at, "\\"))
			problem = read_escape(at, text);
		else
			g_string_append_c(text, *(*at)++);
	}
	*at += !problem;
	return problem;
}

static const char *read_number(const char **at, JsonNode *node)
{
	const char *start = *at, *end_of_whole;
	bool is_negative = take(at, "-");

	if (!take(at, "0") && !take_all(at, G_CSET_DIGITS))
		return "expected a value";
	end_of_whole = *at;
	if (take(at, ".") && !take_all(at, G_CSET_DIGITS))
		return "expected a digit";
	if (take(at, "eE") && (take(at, "+-"), !take_all(at, G_CSET_DIGITS)))
		return "expected a digit";
	if (*at != end_of_whole) {
		json_node_init_double(node, g_ascii_strtod(start, NULL));
		return NULL;
	}
	errno = 0;
	json_node_init_int(node, is_negative ? g_ascii_strtoll(start, NULL, 10) :
					       (gint64)g_ascii_strtoull(start, NULL, 10));
	return errno == ERANGE ? "a number does not fit in 64 bits" : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): JSON_DEEPEST bounds it. */
static const char *read_value(const char **at, JsonNode *node, GString *text, int depth);

/* From after the bracket of an object or a list. */
static const char *read_items(const char **at, JsonNode *node, GString *text, int depth)
{
	bool is_object = JSON_NODE_HOLDS_OBJECT(node);
	const char *end = is_object ? "}" : "]", *problem = NULL;

	if (take_mark(at, end))
		return NULL;
	do {
		JsonNode *item;

		if (is_object)
			problem = take_mark(at, "\"") ? read_string(at, text) :
							"expected a name in quotes";
		if (problem || (is_object && !take_mark(at, ":")))
			return problem ? problem : "expected ':'";
		item = json_node_new(JSON_NODE_NULL);
		if (is_object)
			json_object_set_member(json_node_get_object(node), text->str, item);
		else
			json_array_add_element(json_node_get_array(node), item);
		problem = read_value(at, item, text, depth);
	} while (!problem && take_mark(at, ","));
	return problem || take_mark(at, end) ? problem : "expected ',' or a closing bracket";
}

/* node is null so far. text is room for a string. */
static const char *read_value(const char **at, JsonNode *node, GString *text, int depth)
{
	const char *problem = NULL;

	take_all(at, SPACE);
	if (depth == JSON_DEEPEST && (**at == '{' || **at == '['))
		return "it is nested too deeply";
	if (take(at, "{")) {
		json_node_take_object(json_node_init(node, JSON_NODE_OBJECT), json_object_new());
		problem = read_items(at, node, text, depth + 1);
	} else if (take(at, "[")) {
		json_node_take_array(json_node_init(node, JSON_NODE_ARRAY), json_array_new());
		problem = read_items(at, node, text, depth + 1);
	} else if (take(at, "\"")) {
		problem = read_string(at, text);
		json_node_init_string(node, text->str);
	} else if (take_word(at, "true")) {
		json_node_init_boolean(node, TRUE);
	} else if (take_word(at, "false")) {
		json_node_init_boolean(node, FALSE);
	} else if (!take_word(at, "null")) {
		problem = read_number(at, node);
	}
	return problem;
}
/* NOLINTEND(misc-no-recursion) */

static const char *read_root(const char **at, JsonNode *root)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const char *problem;

	take_all(at, SPACE);
	if (**at != '{')
		return !**at	   ? "it is empty" :
		       **at & 0x80 ? "it is not JSON in plain UTF-8" :
				     "it is not a JSON object";
	problem = read_value(at, root, text, 0);
	if (problem)
		return **at ? problem : "it ends before the JSON does";
	take_all(at, SPACE);
	return **at ? "there is more after the JSON object" : NULL;
}

JsonObject *json_read_object(const char *text, size_t length, GError **error)
{
	g_autoptr(JsonNode) root = json_node_new(JSON_NODE_NULL);
	g_autofree char *copy = g_strndup(length ? text : "", length);
	const char *at = copy, *problem = "it is not JSON in UTF-8";
	unsigned int line = 1;

	if (g_utf8_validate_len(copy, length, &at)) {
		at = copy;
		problem = read_root(&at, root);
	}
	if (!problem)
		return json_node_dup_object(root);
	while (at > copy)
		line += *--at == '\n';
	fail(error, "line %u: %s", line, problem);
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
