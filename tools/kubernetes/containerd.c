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

/* A table, as toml_list_statements() spells it and as a header does. */
struct table {
	char *key, *header;
};

typedef struct table table_t;

static void table_clear(struct table *table)
{
	g_free(table->key);
	g_free(table->header);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(table_t, table_clear)

static struct table descend(const struct table *table, const char *name)
{
	bool is_bare = !name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-")];
	g_autofree char *spelt = is_bare ? g_strdup(name) : json_quote(name);

	return (struct table){ g_strconcat(table->key, ".", name, NULL),
			       g_strconcat(table->header, ".", spelt, NULL) };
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
static bool check_style(const GArray *statements, const struct table *table, GError **error)
{
	for (guint i = 0; i < statements->len; i++) {
		const struct toml_statement *each =
			&g_array_index(statements, struct toml_statement, i);

		if (!each->is_header && each->table_length < strlen(table->key) &&
		    (is_within(each->key, table->key) || is_within(table->key, each->key)))
			return fail(error, "write its table [%s] with a header of its own",
				    table->header);
	}
	return true;
}

/* lines set the key, and may set others that the table lacks. */
static bool set(GString *text, const struct table *table, const char *name, const char *lines,
		GError **error)
{
	g_autoptr(GArray) statements = toml_list_statements(text->str, error);
	g_autofree char *key = g_strconcat(table->key, ".", name, NULL), *whole = NULL;
	size_t after_header = 0;

	if (!statements || !check_style(statements, table, error))
		return false;
	for (guint i = 0; i < statements->len; i++) {
		const struct toml_statement *each =
			&g_array_index(statements, struct toml_statement, i);

		if (each->is_header && g_str_equal(each->key, table->key))
			after_header = find_next_line(text, each->end);
		if (!each->is_header && g_ascii_strcasecmp(each->key, key) == 0) {
			replace(text, find_line(text, each->start), find_next_line(text, each->end),
				lines);
			return true;
		}
	}
	if (after_header) {
		replace(text, after_header, after_header, lines);
	} else {
		whole = g_strdup_printf("[%s]\n%s", table->header, lines);
		replace(text, text->len, text->len, whole);
	}
	return true;
}

/* Returns the strings that the key has, which are none if it is not set. */
static GPtrArray *get_strings(const char *text, const struct table *table, const char *name)
{
	g_autofree char *key = g_strconcat(table->key + 1, ".", name, NULL);
	GPtrArray *strings = g_ptr_array_new_with_free_func(g_free);

	toml_read_list(text, key, strings, NULL);
	return strings;
}

static char *get_string(const char *text, const struct table *table, const char *name,
			const char *fallback)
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
static char *compose_annotations(const char *text, const struct table *runtime)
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
static void copy_pairs(GString *lines, const char *text, const struct table *table, bool deep,
		       const char *except)
{
	g_autoptr(GArray) statements = toml_list_statements(text, NULL);

	for (guint i = 0; i < statements->len; i++) {
		const struct toml_statement *each =
			&g_array_index(statements, struct toml_statement, i);
		const char *name = each->key + strlen(table->key) + 1;

		if (!each->is_header && is_within(each->key, table->key) &&
		    (deep || !strchr(name, '.')) && g_ascii_strcasecmp(name, except) != 0)
			g_string_append_printf(lines, "%s = %.*s\n", name,
					       (int)(each->end - each->value), text + each->value);
	}
}

static bool add_class(GString *text, const struct table *runtimes, const struct table *model,
		      const char *program, GError **error)
{
	g_auto(table_t) class = descend(runtimes, RUNTIME_CLASS);
	g_auto(table_t) options = descend(model, "options");
	g_autoptr(GArray) statements = toml_list_statements(text->str, NULL);
	g_autoptr(GString) lines = g_string_new(NULL);
	g_autofree char *binary = compose_program(program);

	for (guint i = 0; i < statements->len; i++)
		if (is_within(g_array_index(statements, struct toml_statement, i).key, class.key))
			return fail(error, "it has a runtime named " RUNTIME_CLASS " already");
	g_string_printf(lines, "[%s]\n", class.header);
	copy_pairs(lines, text->str, model, false, "");
	g_string_append_printf(lines, "[%s.options]\n%s", class.header, binary);
	copy_pairs(lines, text->str, &options, true, "BinaryName");
	replace(text, text->len, text->len, lines->str);
	return true;
}

static bool edit(GString *text, const struct table *section, const char *default_program,
		 const char *class_program, char **real, GError **error)
{
	g_autofree char *name = get_string(text->str, section, "default_runtime_name", "runc");
	g_auto(table_t) runtimes = descend(section, "runtimes");
	g_auto(table_t) runtime = descend(&runtimes, name);
	g_auto(table_t) options = descend(&runtime, "options");
	g_autoptr(GPtrArray) types = get_strings(text->str, &runtime, "runtime_type");
	g_autofree char *annotations = compose_annotations(text->str, &runtime);
	g_autofree char *binary = compose_program(default_program);
	g_autofree char *lines = g_strconcat(types->len ? "" : "runtime_type = \"" RUNC_TYPE "\"\n",
					     annotations, NULL);

	if (types->len && !g_str_equal(types->pdata[0], RUNC_TYPE))
		return fail(error, "its default runtime, %s, is not of the type " RUNC_TYPE, name);
	*real = get_string(text->str, &options, "BinaryName", "runc");
	return set(text, &runtime, "pod_annotations", lines, error) &&
	       set(text, &options, "BinaryName", binary, error) &&
	       add_class(text, &runtimes, &runtime, class_program, error);
}

char *containerd_put_in(const char *text, const char *default_program, const char *class_program,
			char **runtime, GError **error)
{
	const char *plugin_name = find_plugin(text, error);
	g_autoptr(GString) edited = g_string_new(text);
	bool lacked_end = end_last_line(edited);
	g_auto(table_t) plugin =
		descend(&(struct table){ ".plugins", "plugins" }, plugin_name ? plugin_name : "");
	g_auto(table_t) section = descend(&plugin, "containerd");

	return plugin_name && edit(edited, &section, default_program, class_program, runtime,
				   error) ?
		       finish(edited, lacked_end) :
		       NULL;
}
