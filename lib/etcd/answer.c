/*
 * Reads the answers of etcd's JSON gateway, in bounded memory.
 *
 * One answer can hold any number of records, so no tree is built. Each name that we use occurs once
 * in an answer or in an element of its list, so it is enough to note members by name, at any depth.
 */
#include "etcd/answer.h"

enum { MAX_TEXT = 4 * ANSWER_MAX_STRING, MAX_DEPTH = 16, MAX_PRINTED = 200 };

#define NOT_ETCD "the answer is not etcd's"

struct members {
	GHashTable *values; /* as text, by name; "" for an object or a list */
	size_t length;	    /* of the text that they came from */
};

struct scanner {
	struct members outer, element;
	char *name;
	GString *word;
	unsigned int depth;
	unsigned int list_depth; /* of the outermost open list, or 0 */
	bool in_string, escaped;
};

char *printable(const char *text, size_t length)
{
	char *copy = g_malloc0(MIN(length, MAX_PRINTED) + 1);

	for (size_t i = 0; i < MIN(length, MAX_PRINTED); i++)
		copy[i] = g_ascii_isprint(text[i]) ? text[i] : g_ascii_isspace(text[i]) ? ' ' : '?';
	return g_strchomp(copy);
}

void answer_fail(struct answer *answer, const char *problem)
{
	if (problem && !answer->error)
		answer->error = printable(problem, strlen(problem));
}

static const char *get_text(const struct members *members, const char *name, const char *otherwise)
{
	const char *text = g_hash_table_lookup(members->values, name);

	return text ? text : otherwise;
}

static gint64 get_number(const struct members *members, const char *name)
{
	return g_ascii_strtoll(get_text(members, name, "0"), NULL, 10);
}

static char *get_bytes(const struct members *members, const char *name, size_t *length)
{
	char *bytes = (char *)g_base64_decode(get_text(members, name, ""), length);

	bytes = g_realloc(bytes, *length + 1);
	bytes[*length] = '\0';
	return bytes;
}

static void end_element(struct answer *answer, const struct members *element)
{
	struct etcd_record record = { .lease = get_number(element, "lease") };
	g_autofree char *key = get_bytes(element, "key", &record.key_length);
	g_autofree char *value = get_bytes(element, "value", &record.value_length);

	record.key = key;
	record.value = g_str_equal(get_text(element, "type", ""), "DELETE") ? NULL : value;
	if (record.key_length && answer->take)
		answer_fail(answer, answer->take(&record, answer->data));
}

static void end_answer(struct answer *answer, const struct members *outer)
{
	answer->has_come = true;
	/* The second is its name in a stream, up to etcd 3.5. */
	answer->code = MAX(get_number(outer, "code"), get_number(outer, "grpc_code"));
	answer->lease = get_number(outer, "ID");
	answer->ttl = get_number(outer, "TTL");
	g_free(answer->token);
	answer->token = g_strdup(get_text(outer, "token", NULL));
	answer_fail(answer, get_text(outer, "message", NULL));
	/* etcd leaves the stream open when it ends a watch. */
	if (g_str_equal(get_text(outer, "canceled", ""), "true") ||
	    get_number(outer, "compact_revision"))
		answer_fail(answer, get_text(outer, "cancel_reason", "the watch was cancelled"));
	if (!get_text(outer, "header", NULL))
		answer_fail(answer, NOT_ETCD);
	for (const char *at = answer->token; at && *at; at++)
		if (!g_ascii_isgraph(*at))
			answer_fail(answer, NOT_ETCD);
}

/* next is one of JSON's brackets, a comma or a colon, and so ends a word. */
static void scan_mark(struct answer *answer, struct members *members, char next)
{
	struct scanner *scanner = answer->scanner;

	if (scanner->name)
		g_hash_table_replace(members->values, scanner->name, g_strdup(scanner->word->str));
	scanner->name = next == ':' ? g_strdup(scanner->word->str) : NULL;
	g_string_truncate(scanner->word, 0);
	if ((next == '{' || next == '[') && ++scanner->depth > MAX_DEPTH)
		answer_fail(answer, NOT_ETCD);
	if (next == '[' && !scanner->list_depth)
		scanner->list_depth = scanner->depth;
	if (next != '}' && next != ']')
		return;
	if (--scanner->depth < scanner->list_depth) {
		scanner->list_depth = 0;
	} else if (scanner->depth == scanner->list_depth) {
		(scanner->depth ? end_element : end_answer)(answer, members);
		g_hash_table_remove_all(members->values);
		members->length = 0;
	}
}

static void scan(struct answer *answer, char next)
{
	struct scanner *scanner = answer->scanner;
	struct members *members = scanner->list_depth ? &scanner->element : &scanner->outer;
	bool was_escaped = scanner->escaped;

	scanner->escaped = scanner->in_string && !was_escaped && next == '\\';
	if (!scanner->in_string && g_ascii_isspace(next))
		return;
	if ((unsigned char)next < ' ' || (!scanner->depth && next != '{'))
		answer_fail(answer, NOT_ETCD);
	else if (next == '"' && !was_escaped)
		scanner->in_string = !scanner->in_string;
	else if (scanner->in_string && scanner->word->len >= ANSWER_MAX_STRING)
		return;
	else if (++members->length > MAX_TEXT)
		answer_fail(answer, "the answer is too long");
	else if (!scanner->in_string && strchr("{}[],:", next))
		scan_mark(answer, members, next);
	else /* No text that we use has an escape, so those are not decoded. */
		g_string_append_c(scanner->word, next);
}

void answer_feed(struct answer *answer, const char *bytes, size_t length)
{
	if (!answer->scanner) {
		answer->scanner = g_new(struct scanner, 1);
		*answer->scanner = (struct scanner){
			{ g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) },
			{ g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) },
			.word = g_string_new(NULL),
		};
	}
	for (size_t i = 0; i < length && !answer->error; i++)
		scan(answer, bytes[i]);
}

void answer_clear(struct answer *answer)
{
	if (answer->scanner) {
		g_hash_table_unref(answer->scanner->outer.values);
		g_hash_table_unref(answer->scanner->element.values);
		g_string_free(answer->scanner->word, TRUE);
		g_free(answer->scanner->name);
	}
	g_free(answer->scanner);
	g_free(answer->error);
	g_free(answer->token);
}
