/* Text as people type and save it. */
#include "text.h"

#include <glib.h>

const char *text_spell_boolean(const char *value)
{
	/* Go's spellings, and those of config files. */
	static const char *const spellings[][2] = {
		{ "false", "true" }, { "0", "1" }, { "f", "t" }, { "no", "yes" }, { "off", "on" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
		for (int truth = 0; truth < 2; truth++)
			if (g_ascii_strcasecmp(value, spellings[i][truth]) == 0)
				return spellings[0][truth];
	return NULL;
}

char *text_with_line_feeds(const char *text)
{
	GString *copy = g_string_new(NULL);

	for (; *text; text++)
		if (text[0] != '\r' || text[1] != '\n')
			g_string_append_c(copy, *text == '\r' ? '\n' : *text);
	return g_string_free(copy, FALSE);
}

size_t text_measure_bom(const char *text, size_t length)
{
	return length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

char *text_cut(const char *text, size_t most)
{
	size_t length = strnlen(text, most);

	while (length && (text[length] & 0xc0) == 0x80)
		length--;
	return g_strndup(text, length);
}
