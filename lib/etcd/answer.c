/*
 * Reads the answers of etcd's JSON gateway, in bounded memory.
 *
 * One answer can hold any number of records (a lease that ends deletes all of its keys at once),
 * and json-glib's tree is many times the size of its text. So the elements of a list are cut out of
 * the stream and parsed one by one, and then what is left around them.
 */
#include "etcd/answer.h"

#include "json.h"

enum { MAX_TEXT = 4 * ANSWER_MAX_STRING, MAX_DEPTH = 16, MAX_PRINTED = 200 };

#define NOT_ETCD "the answer is not etcd's"

struct reader {
	const struct reader_calls *calls;
	void *data;
	GString *outer, *element;
	unsigned int depth;
	unsigned int list_depth; /* of the outermost open list, or 0 */
	size_t string_length;
	bool in_string, escaped;
};

struct reader *reader_new(const struct reader_calls *calls, void *data)
{
	struct reader *reader = g_new(struct reader, 1);

	*reader = (struct reader){ calls, data, g_string_new(NULL), g_string_new(NULL) };
	return reader;
}

void reader_free(struct reader *reader)
{
	g_string_free(reader->outer, TRUE);
	g_string_free(reader->element, TRUE);
	g_free(reader);
}

char *printable(const char *text, size_t length)
{
	char *copy = g_malloc0(MIN(length, MAX_PRINTED) + 1);

	for (size_t i = 0; i < MIN(length, MAX_PRINTED); i++)
		copy[i] = g_ascii_isprint(text[i]) ? text[i] : g_ascii_isspace(text[i]) ? ' ' : '?';
	return g_strchomp(copy);
}

static const char *get_string(JsonObject *object, const char *name, const char *otherwise)
{
	const char *text = json_find_string(object, PATH(name));

	return text ? text : otherwise;
}

/* etcd writes 64-bit numbers as strings. */
static gint64 get_number(JsonObject *object, const char *name)
{
	return g_ascii_strtoll(get_string(object, name, "0"), NULL, 10);
}

/* A stream wraps in one more object what a single answer says directly. */
static JsonObject *unwrap(JsonObject *object, const char *name)
{
	JsonObject *inner = json_find_object(object, PATH(name));

	return inner ? inner : object;
}

static char *get_bytes(JsonObject *object, const char *name, size_t *length)
{
	char *bytes = (char *)g_base64_decode(get_string(object, name, ""), length);

	bytes = g_realloc(bytes, *length + 1);
	bytes[*length] = '\0';
	return bytes;
}

static const char *take_record(const struct reader *reader, JsonObject *event)
{
	JsonObject *pair = unwrap(event, "kv");
	struct record record = { .lease = get_number(pair, "lease") };
	g_autofree char *key = get_bytes(pair, "key", &record.key_length);
	g_autofree char *value = get_bytes(pair, "value", &record.value_length);

	record.key = key;
	record.value = g_str_equal(get_string(event, "type", ""), "DELETE") ? NULL : value;
	return record.key_length ? reader->calls->record(&record, reader->data) : NOT_ETCD;
}

static const char *take_answer(const struct reader *reader, JsonObject *whole)
{
	JsonObject *result = unwrap(whole, "result"), *failure = unwrap(whole, "error");
	const char *error = get_string(failure, "message", NULL);
	g_autofree char *shown = NULL;
	struct answer answer = { .token = get_string(result, "token", NULL),
				 .code = json_get_number(failure, "code"),
				 .lease = get_number(result, "ID"),
				 .ttl = get_number(result, "TTL"),
				 .more = json_get_flag(result, "more"),
				 .created = json_get_flag(result, "created") };

	/* That is its name in a stream, up to etcd 3.5. */
	if (!answer.code)
		answer.code = json_get_number(failure, "grpc_code");
	/* etcd leaves the stream open when it ends a watch. */
	if (json_get_flag(result, "canceled") || get_number(result, "compact_revision"))
		error = get_string(result, "cancel_reason", "the watch was cancelled");
	if (!error && !json_find_object(result, PATH("header")))
		return NOT_ETCD;
	for (const char *at = answer.token; at && *at; at++)
		if (!g_ascii_isgraph(*at))
			return NOT_ETCD;
	answer.error = shown = error ? printable(error, strlen(error)) : NULL;
	return reader->calls->answer(&answer, reader->data);
}

/* Empties the text. */
static const char *parse(const struct reader *reader, GString *text,
			 const char *(*take)(const struct reader *reader, JsonObject *object))
{
	g_autoptr(JsonObject) root = json_read_object(text->str, text->len, NULL);

	g_string_truncate(text, 0);
	return root ? take(reader, root) : NOT_ETCD;
}

static const char *end_element(struct reader *reader)
{
	if (reader->element->len && reader->calls->record)
		return parse(reader, reader->element, take_record);
	g_string_truncate(reader->element, 0);
	return NULL;
}

static const char *keep(struct reader *reader, char next)
{
	GString *text = reader->list_depth ? reader->element : reader->outer;

	g_string_append_c(text, next);
	return text->len > MAX_TEXT ? "the answer is too long" : NULL;
}

static const char *scan_string(struct reader *reader, char next)
{
	bool was_escaped = reader->escaped;

	if ((unsigned char)next < ' ')
		return NOT_ETCD;
	reader->in_string = was_escaped || next != '"';
	reader->escaped = !was_escaped && next == '\\';
	if (reader->in_string && ++reader->string_length > ANSWER_MAX_STRING)
		return NULL;
	/* No text that we use has an escape, and a cut must not fall within one. */
	if (reader->escaped || was_escaped)
		next = '?';
	return keep(reader, next);
}

static const char *scan(struct reader *reader, char next)
{
	const char *problem = NULL;

	if (g_ascii_isspace(next))
		return NULL;
	if (!next || (!reader->depth && next != '{'))
		return NOT_ETCD;
	if (reader->list_depth && reader->depth == reader->list_depth && strchr(",]}", next)) {
		problem = end_element(reader);
		if (problem || next == ',')
			return problem;
		reader->list_depth = 0;
	}
	problem = keep(reader, next);
	if (problem)
		return problem;
	if (next == '"') {
		reader->in_string = true;
		reader->string_length = 0;
	} else if (next == '{' || next == '[') {
		if (++reader->depth > MAX_DEPTH)
			return NOT_ETCD;
		if (next == '[' && !reader->list_depth)
			reader->list_depth = reader->depth;
	} else if ((next == '}' || next == ']') && --reader->depth == 0) {
		return parse(reader, reader->outer, take_answer);
	}
	return NULL;
}

const char *reader_feed(struct reader *reader, const char *bytes, size_t length)
{
	const char *problem = NULL;

	for (size_t i = 0; i < length && !problem; i++)
		problem = (reader->in_string ? scan_string : scan)(reader, bytes[i]);
	return problem;
}
