/* Finds one list of strings in a TOML text, or its statements. Values are not checked. */
#include "toml.h"

#include "json-edit.h"
#include "text.h"

#define BARE G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-"

enum { DEEPEST = 16 };

struct reader {
	const char *at, *wanted;
	GPtrArray *found;
	bool seen, appends;
};

static void skip_blanks(struct reader *reader)
{
	for (;;) {
		reader->at += strspn(reader->at, " \t\r\n");
		if (*reader->at != '#')
			return;
		reader->at += strcspn(reader->at, "\n");
	}
}

static bool take(struct reader *reader, char mark)
{
	skip_blanks(reader);
	if (*reader->at != mark)
		return false;
	reader->at++;
	return true;
}

/* TOML's escapes are JSON's, but for some that no path has. Those are left as they stand. */
static char *unescape(const char *raw)
{
	g_autofree char *quoted = g_strconcat("\"", raw, "\"", NULL);
	g_autoptr(JsonNode) node = strchr(raw, '\\') ? json_from_string(quoted, NULL) : NULL;

	return node && json_node_get_value_type(node) == G_TYPE_STRING ?
		       json_node_dup_string(node) :
		       g_strdup(raw);
}

static char *read_string(struct reader *reader)
{
	char quote = *reader->at, marks[] = { quote, quote, quote, 0 };
	size_t width = g_str_has_prefix(reader->at, marks) ? 3 : 1;
	const char *start = reader->at + width, *end = start;
	g_autofree char *raw = NULL;

	/* A long string may end in quotes of its own. */
	for (; strncmp(end, marks, width) != 0 || (width == 3 && end[3] == quote); end++) {
		if (!*end || (width == 1 && *end == '\n'))
			return NULL;
		end += quote == '"' && *end == '\\' && end[1];
	}
	reader->at = end + width;
	raw = g_strndup(start, (size_t)(end - start));
	return quote == '"' ? unescape(raw) : g_steal_pointer(&raw);
}

static bool at_string(struct reader *reader)
{
	skip_blanks(reader);
	return *reader->at == '"' || *reader->at == '\'';
}

GString *toml_extend_key(GString *key, const char *part)
{
	g_autofree char *quoted = *part && !part[strspn(part, BARE)] ? NULL : json_quote(part);

	return g_string_append(g_string_append_c(key, '.'), quoted ? quoted : part);
}

static bool read_key(struct reader *reader, GString *key)
{
	do {
		g_autofree char *part = NULL;

		if (at_string(reader)) {
			part = read_string(reader);
		} else if (strspn(reader->at, BARE)) {
			part = g_strndup(reader->at, strspn(reader->at, BARE));
			reader->at += strlen(part);
		}
		if (!part)
			return false;
		toml_extend_key(key, part);
	} while (take(reader, '.'));
	return true;
}

static bool read_pair(struct reader *reader, const char *table, unsigned int depth);

/* NOLINTNEXTLINE(misc-no-recursion): DEEPEST bounds it */
static bool read_value(struct reader *reader, const char *key, unsigned int depth)
{
	size_t length = strlen(reader->wanted);
	bool within = g_ascii_strncasecmp(key + 1, reader->wanted, length) == 0;
	bool wanted = within && !key[length + 1];
	char close = '\0';

	if (take(reader, '['))
		close = ']';
	else if (take(reader, '{'))
		close = '}';
	reader->seen |= wanted;
	if (close) {
		while (!take(reader, close)) {
			if (depth == DEEPEST ||
			    !(close == ']' ? read_value : read_pair)(reader, key, depth + 1))
				return false;
			take(reader, ',');
		}
		return true;
	}
	if (at_string(reader)) {
		g_autofree char *string = read_string(reader);

		if (string && wanted)
			g_ptr_array_add(reader->found, g_strdup(string));
		return string != NULL;
	}
	if (within && g_str_equal(key + length + 1, ".append"))
		reader->appends = g_str_has_prefix(reader->at, "true");
	length = strcspn(reader->at, ",]}#\n");
	reader->at += length;
	return length > 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool read_pair(struct reader *reader, const char *table, unsigned int depth)
{
	g_autoptr(GString) key = g_string_new(table);

	return read_key(reader, key) && take(reader, '=') && read_value(reader, key->str, depth);
}

static bool read_statement(struct reader *reader, const char *text, GString *table,
			   struct toml_statement *statement)
{
	g_autoptr(GString) key = g_string_new(table->str);
	bool good;

	statement->start = (size_t)(reader->at - text);
	statement->is_header = take(reader, '[');
	if (statement->is_header) {
		bool twice = take(reader, '[');

		good = read_key(reader, g_string_truncate(key, 0)) && take(reader, ']') &&
		       (!twice || take(reader, ']'));
		g_string_assign(table, key->str);
	} else {
		good = read_key(reader, key) && take(reader, '=');
		skip_blanks(reader);
		statement->value = (size_t)(reader->at - text);
		good = good && read_value(reader, key->str, 0);
	}
	statement->end = (size_t)(reader->at - text);
	statement->table_length = table->len;
	statement->key = g_intern_string(key->str);
	return good;
}

static GArray *read_text(struct reader *reader, const char *text, GError **error)
{
	g_autoptr(GArray) statements = g_array_new(FALSE, FALSE, sizeof(struct toml_statement));
	g_autoptr(GString) table = g_string_new(NULL);

	reader->at = text + text_measure_bom(text, strlen(text));
	for (skip_blanks(reader); *reader->at; skip_blanks(reader)) {
		struct toml_statement statement = { 0 };
		bool good = read_statement(reader, text, table, &statement);
		unsigned int line = 1;

		g_array_append_val(statements, statement);
		if (good)
			continue;
		for (size_t i = 0; i < statement.start; i++)
			line += text[i] == '\n';
		fail(error, "line %u is not TOML", line);
		return NULL;
	}
	return g_steal_pointer(&statements);
}

GArray *toml_list_statements(const char *text, GError **error)
{
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);

	return read_text(&(struct reader){ .wanted = "", .found = found }, text, error);
}

bool toml_read_list(const char *text, const char *key, GPtrArray *list, GError **error)
{
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
	struct reader reader = { .wanted = key, .found = found };
	g_autoptr(GArray) statements = read_text(&reader, text, error);

	if (!statements)
		return false;
	if (reader.seen && !reader.appends)
		g_ptr_array_set_size(list, 0);
	g_ptr_array_extend_and_steal(list, g_steal_pointer(&found));
	return true;
}
