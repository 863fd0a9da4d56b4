#pragma once

#include <stddef.h>

/* "true" or "false" for any of their spellings (1, t, yes, on; in any case), and otherwise NULL. */
const char *text_spell_boolean(const char *value);
/* A copy in which each CRLF and each CR is LF. */
char *text_with_line_feeds(const char *text);
/* The length of the UTF-8 byte order mark with which the text begins, or 0. */
size_t text_measure_bom(const char *text, size_t length);
/* A copy of at most this many bytes, which does not end inside a UTF-8 character. */
char *text_cut(const char *text, size_t most);
