#pragma once

#include <glib.h>
#include <stdbool.h>

/* Who reads a setting. */
enum reader { READER_CONFIG, READER_CLUSTER, READER_DAEMON };

struct key {
	const char *name;
	enum reader reader;
	bool is_switch; /* it may stand without a value, which means "true" */
	const char *help, *value_name;
};

/* Ends with a NULL name. */
extern const struct key settings_keys[];

struct setting {
	char *key, *value;
	unsigned int line; /* in the file; 0 for a flag */
	char *problem;	   /* why it cannot be used, or NULL */
};

/* An array of struct setting, in the order in which to apply them. */
GArray *settings_new(void);
/* Checks what the library will not. The result lasts until the next. */
struct setting *settings_add(GArray *settings, const char *key, const char *value,
			     unsigned int line);
#define SETTING_AT(settings, index) (&g_array_index(settings, struct setting, index))
/* The value that counts, or fallback. */
const char *settings_get(const GArray *settings, const char *key, const char *fallback);

/* Lines of "key = value". One that cannot be read becomes a setting with a problem. */
void settings_read_file(GArray *settings, const char *text, size_t length);

/* Returns NULL if it is not one of the daemon's. */
const struct key *settings_find_key(const char *name);
