#pragma once

#include "bypass4netns.h"
#include "fail.h"

enum source { SOURCE_FLAG, SOURCE_FILE, SOURCE_METADATA, SOURCE_ANNOTATION };

/* Who reads a setting. Only the first can be a container's own. */
enum reader { READER_CONFIG, READER_CLUSTER, READER_DAEMON };

struct key {
	const char *name;
	enum reader reader;
	bool is_switch; /* it may stand without a value, which means "true" */
	const char
		*annotation; /* the value that an annotation may give; "" for any, NULL for none */
	const char *help;    /* NULL if only a container can have it */
	const char *value_name;
};

/* Ends with a NULL name. */
extern const struct key settings_keys[];

struct setting {
	char *key, *value;
	enum source source;
	unsigned int line; /* in the file */
};

/* An array of struct setting, in the order in which to apply them. */
GArray *settings_new(void);
/* What it returns lasts until the next. */
const struct setting *settings_add(GArray *settings, const char *key, const char *value,
				   enum source source, unsigned int line);
#define SETTING_AT(settings, index) (&g_array_index(settings, struct setting, index))
/* The value that counts, or fallback. */
const char *settings_get(const GArray *settings, const char *key, const char *fallback);

/* Flags, where the dashes may be left out: "-p 8080:80 ignore=10.0.0.0/8". */
bool settings_read_metadata(GArray *settings, const char *metadata, GError **error);
/* Lines of "key = value". The error begins with the line's number. */
bool settings_read_file(GArray *settings, const char *text, size_t length, GError **error);

/* Returns NULL if the key is not one that the setting's source can have. */
const struct key *setting_find_key(const struct setting *setting, GError **error);
/* The same, but fails too, with EPERM, for an annotation that would lower a guard. */
bool setting_is_allowed(const struct setting *setting, GError **error);
/* Gives a container a setting that it is allowed. EINVAL means that its wish is not clear. */
bool setting_apply(struct b4ns_config *config, const struct setting *setting, GError **error);
