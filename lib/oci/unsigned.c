/*
 * A profile compares arguments with unsigned 64-bit numbers. json-glib holds numbers as signed, and
 * its newer releases clamp the larger ones, while runtimes refuse a minus sign.
 */
#include "unsigned.h"

JsonObject *unsigned_parse(const char *text, size_t length, GError **error)
{
	g_autoptr(GString) in = g_string_new_len(text, (gssize)length), out = g_string_new(NULL);
	const char *end = in->str + in->len;
	bool in_string = false;

	for (const char *at = in->str; at < end;) {
		size_t digits = in_string ? 0 : strspn(at, G_CSET_DIGITS);
		size_t size = *at == '\\' && at + 1 < end ? 2 : MAX(digits, 1);
		guint64 value;

		errno = 0;
		value = digits ? g_ascii_strtoull(at, NULL, 10) : 0;
		if (errno == ERANGE) {
			fail(error, "the number %.*s does not fit in 64 bits", (int)MIN(digits, 40),
			     at);
			return NULL;
		}
		in_string ^= *at == '"';
		if (value > G_MAXINT64)
			g_string_append_printf(out, "%" G_GINT64_FORMAT, (gint64)value);
		else
			g_string_append_len(out, at, (gssize)size);
		at += size;
	}
	return json_read_object(out->str, out->len, error);
}

static gboolean print_unsigned(const GMatchInfo *match, GString *out, G_GNUC_UNUSED void *data)
{
	g_autofree char *name = g_match_info_fetch(match, 1),
			*number = g_match_info_fetch(match, 2);

	g_string_append_printf(out, "%s%" G_GUINT64_FORMAT, name,
			       (guint64)g_ascii_strtoll(number, NULL, 10));
	return FALSE;
}

char *unsigned_print(JsonObject *object, bool pretty)
{
	g_autofree char *text = json_print_object(object, pretty);
	/* This cannot match inside a string, where each quote has a backslash before it. */
	g_autoptr(GRegex) negative =
		g_regex_new("(\"value(?:Two)?\" ?: ?)(-[0-9]+)", G_REGEX_RAW, 0, NULL);

	return g_regex_replace_eval(negative, text, -1, 0, 0, print_unsigned, NULL, NULL);
}
