/*
 * Edits containerd's config.toml. A file that it imports would replace all of a plugin's settings,
 * so we change the file itself. Our lines stand between two comments, with any line that they
 * replace. So the file tells how to undo them, whatever else its owner has changed since.
 */
#include "containerd.h"

#include "fail.h"
#include "json-edit.h"
#include "spec.h"
#include "toml.h"

#define BEGIN "# From here on by 'b4nsctl setup kubernetes', which --undo takes out again."
#define END "# End of b4nsctl's lines."
#define REPLACED "# Replaces: "
#define RUNC_TYPE "io.containerd.runc.v2"

/* A table is named by its key, which is its header with a dot in front. */
static const char *descend(const char *table, const char *name)
{
	g_autoptr(GString) key = toml_extend_key(g_string_new(table), name);

	return g_intern_string(key->str);
}

/* Both edits work on whole lines, so a last line without its end is given one for the while. */
static bool end_last_line(GString *text)
{
	bool lacks = text->len && text->str[text->len - 1] != '\n';

	if (lacks)
		g_string_append_c(text, '\n');
	return lacks;
}

static char *finish(GString *text, bool lacked_end)
{
	return g_strndup(text->str, text->len - (lacked_end && text->len));
}

char *containerd_take_out(const char *text, GError **error)
{
	g_autoptr(GString) whole = g_string_new(text), kept = g_string_new(NULL);
	bool lacked_end = end_last_line(whole), is_ours = false;

	for (const char *line = whole->str, *next; *line; line = next) {
		const char *start = line + strspn(line, " \t");

		next = strchr(line, '\n') + 1;
		if (g_str_has_prefix(start, is_ours ? END : BEGIN))
			is_ours = !is_ours;
		else if (!is_ours)
			g_string_append_len(kept, line, next - line);
		else if (g_str_has_prefix(start, REPLACED))
			g_string_append_len(kept, start + strlen(REPLACED),
					    next - start - (gssize)strlen(REPLACED));
		else if (g_str_has_prefix(start, BEGIN))
			break;
	}
	if (!is_ours)
		return finish(kept, lacked_end);
	fail(error, "the line \"" END "\" is missing after b4nsctl's lines");
	return NULL;
}

static size_t find_line(const GString *text, size_t offset)
{
	while (offset && text->str[offset - 1] != '\n')
		offset--;
	return offset;
}

static size_t find_next_line(const GString *text, size_t offset)
{
	return (size_t)(strchr(text->str + offset, '\n') + 1 - text->str);
}

/* Puts our lines in the place of those from start to end. */
static void replace(GString *text, size_t start, size_t end, const char *lines)
{
	g_autoptr(GString) block = g_string_new(BEGIN "\n");

	for (size_t line = start; line < end; line = find_next_line(text, line))
		g_string_append_len(g_string_append(block, REPLACED), text->str + line,
				    (gssize)(find_next_line(text, line) - line));
	g_string_append_printf(block, "%s" END "\n", lines);
	g_string_erase(text, (gssize)start, (gssize)(end - start));
	g_string_insert(text, (gssize)start, block->str);
}

static bool is_within(const char *key, const char *table)
{
	return g_str_has_prefix(key, table) && (!key[strlen(table)] || key[strlen(table)] == '.');
}

/* A table that dotted keys or braces define cannot be given a header, or more keys. */
static bool check_style(const GArray *statements, const char *table, GError **error)
{
	for (guint i = 0; i < statements->len; i++) {
		const struct toml_statement *each =
			&g_array_index(statements, struct toml_statement, i);

		if (!each->is_header && each->table_length < strlen(table) &&
		    (is_within(each->key, table) || is_within(table, each->key)))
			return fail(error, "write its table [%s] with a header of its own",
				    table + 1);
	}
	return true;
}

/* lines set the key, and may set others that the table lacks. */
static bool set(GString *text, const char *table, const char *name, const char *lines,
		GError **error)
{
	g_autoptr(GArray) statements = toml_list_statements(text->str, error);
	g_autofree char *whole = NULL;
	size_t after_header = 0;

	if (!statements || !check_style(statements, table, error))
		return false;
	for (guint i = 0; i < statements->len; i++) {
		const struct toml_statement *each =
			&g_array_index(statements, struct toml_statement, i);

		if (each->is_header && g_str_equal(each->key, table))
			after_header = find_next_line(text, each->end);
		if (!each->is_header && g_ascii_strcasecmp(each->key, descend(table, name)) == 0) {
			replace(text, find_line(text, each->start), find_next_line(text, each->end),
				lines);
			return true;
		}
	}
	if (after_header) {
		replace(text, after_header, after_header, lines);
	} else {
		whole = g_strdup_printf("[%s]\n%s", table + 1, lines);
		replace(text, text->len, text->len, whole);
	}
	return true;
}

/* Returns the strings that the key has, which are none if it is not set. */
static GPtrArray *get_strings(const char *text, const char *table, const char *name)
{
	GPtrArray *strings = g_ptr_array_new_with_free_func(g_free);

	toml_read_list(text, descend(table, name) + 1, strings, NULL);
	return strings;
}

static char *get_string(const char *text, const char *table, const char *name, const char *fallback)
{
	g_autoptr(GPtrArray) strings = get_strings(text, table, name);

	return g_strdup(strings->len && *(char *)strings->pdata[0] ? strings->pdata[0] : fallback);
}

static const char *find_plugin(const char *text, GError **error)
{
	g_autoptr(GArray) statements = toml_list_statements(text, error);

	for (guint i = 0; statements && i < statements->len; i++) {
		const struct toml_statement *each =
			&g_array_index(statements, struct toml_statement, i);
		gint64 version = g_ascii_strtoll(text + each->value, NULL, 10);

		if (!each->is_header && g_str_equal(each->key, ".version") && version >= 2)
			return version == 2 ? "io.containerd.grpc.v1.cri" :
					      "io.containerd.cri.v1.runtime";
	}
	if (statements)
		fail(error, "it must have \"version = 2\" or later");
	return NULL;
}

/* containerd passes on only the annotations that are listed. */
static char *compose_annotations(const char *text, const char *runtime)
{
	g_autoptr(GPtrArray) patterns = get_strings(text, runtime, "pod_annotations");
	GString *line = g_string_new("pod_annotations = [");

	for (guint i = 0; i < patterns->len; i++) {
		g_autofree char *quoted = json_quote(patterns->pdata[i]);

		g_string_append_printf(line, "%s, ", quoted);
	}
	return g_string_free(g_string_append(line, "\"" ANNOTATION "\", \"" ANNOTATION ".*\"]\n"),
			     FALSE);
}

static char *compose_program(const char *program)
{
	g_autofree char *quoted = json_quote(program);

	return g_strconcat("BinaryName = ", quoted, "\n", NULL);
}

/* Appends the pairs that are in this table, and with deep those below it, but for one. */
static void copy_pairs(GString *lines, const char *text, const char *table, bool deep,
		       const char *except)
{
	g_autoptr(GArray) statements = toml_list_statements(text, NULL);

	for (guint i = 0; i < statements->len; i++) {
		const struct toml_statement *each =
			&g_array_index(statements, struct toml_statement, i);
		const char *name = each->key + strlen(table) + 1;

		if (!each->is_header && is_within(each->key, table) &&
		    (deep || !strchr(name, '.')) && g_ascii_strcasecmp(name, except) != 0)
			g_string_append_printf(lines, "%s = %.*s\n", name,
					       (int)(each->end - each->value), text + each->value);
	}
}

static bool add_class(GString *text, const char *runtimes, const char *model, const char *program,
		      GError **error)
{
	const char *class = descend(runtimes, RUNTIME_CLASS);
	const char *options = descend(model, "options");
	g_autoptr(GArray) statements = toml_list_statements(text->str, NULL);
	g_autoptr(GString) lines = g_string_new(NULL);
	g_autofree char *binary = compose_program(program);

	for (guint i = 0; i < statements->len; i++)
		if (is_within(g_array_index(statements, struct toml_statement, i).key, class))
			return fail(error, "it has a runtime named " RUNTIME_CLASS " already");
	g_string_printf(lines, "[%s]\n", class + 1);
	copy_pairs(lines, text->str, model, false, "");
	g_string_append_printf(lines, "[%s.options]\n%s", class + 1, binary);
	copy_pairs(lines, text->str, options, true, "BinaryName");
	replace(text, text->len, text->len, lines->str);
	return true;
}

static bool edit(GString *text, const char *section, const char *default_program,
		 const char *class_program, char **real, GError **error)
{
	g_autofree char *name = get_string(text->str, section, "default_runtime_name", "runc");
	const char *runtimes = descend(section, "runtimes");
	const char *runtime = descend(runtimes, name);
	const char *options = descend(runtime, "options");
	g_autoptr(GPtrArray) types = get_strings(text->str, runtime, "runtime_type");
	g_autofree char *annotations = compose_annotations(text->str, runtime);
	g_autofree char *binary = compose_program(default_program);
	g_autofree char *lines = g_strconcat(types->len ? "" : "runtime_type = \"" RUNC_TYPE "\"\n",
					     annotations, NULL);

	if (types->len && !g_str_equal(types->pdata[0], RUNC_TYPE))
		return fail(error, "its default runtime, %s, is not of the type " RUNC_TYPE, name);
	*real = get_string(text->str, options, "BinaryName", "runc");
	return set(text, runtime, "pod_annotations", lines, error) &&
	       set(text, options, "BinaryName", binary, error) &&
	       add_class(text, runtimes, runtime, class_program, error);
}

char *containerd_put_in(const char *text, const char *default_program, const char *class_program,
			char **runtime, GError **error)
{
	const char *plugin_name = find_plugin(text, error);
	g_autoptr(GString) edited = g_string_new(text);
	bool lacked_end = end_last_line(edited);
	const char *plugin = descend(".plugins", plugin_name ? plugin_name : "");

	return plugin_name && edit(edited, descend(plugin, "containerd"), default_program,
				   class_program, runtime, error) ?
		       finish(edited, lacked_end) :
		       NULL;
}
