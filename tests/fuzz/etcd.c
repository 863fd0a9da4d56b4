/* etcd's answers, from the bytes to the directory. How they are cut into pieces must not matter. */
#include "etcd/mirror.h"
#include "fuzz.h"
#include "peers/directory.h"

struct story {
	GString *text;
	struct mirror mirror;
	unsigned int records;
};

static void check_printable(const char *text)
{
	for (; text && *text; text++)
		g_assert_true(g_ascii_isprint(*text));
}

static void on_log(G_GNUC_UNUSED enum b4ns_log_level level, const char *line, void *story)
{
	check_printable(line);
	g_assert_cmpuint(strlen(line), <, 1000);
	g_string_append(((struct story *)story)->text, line);
}

/* Records are taken for changes and for listed ones in turn. */
static const char *on_record(const struct etcd_record *record, void *data)
{
	struct story *story = data;

	g_string_append_printf(story->text, "%s %s\n", record->key,
			       record->value ? record->value : "-");
	return (story->records++ % 2 ? mirror_take_listed : mirror_take_change)(record,
										&story->mirror);
}

static char *tell_story(const char *bytes, size_t size, size_t piece)
{
	struct own own;
	struct story story = { g_string_new(NULL), { &own } };
	struct b4ns_context context = { .directory = directory_new(NULL),
					.log_lock = MUTEX_INIT,
					.log_level = B4NS_LOG_DEBUG,
					.log = on_log,
					.log_data = &story };
	struct in6_addr host = ip_from_bytes(AF_INET, (uint8_t[]){ 203, 0, 113, 1 });
	struct answer answer = { on_record, &story };

	own_init(&own, &context, &host);
	own.lease = 77;
	g_hash_table_insert(own.wanted, g_strdup(KEYS_PEERS "10.4.1.2:80"),
			    g_strdup("203.0.113.1:8080"));
	mirror_reset(&story.mirror);
	for (size_t at = 0; at < size; at += piece)
		answer_feed(&answer, bytes + at, MIN(piece, size - at));
	check_printable(answer.error);
	check_printable(answer.error ? NULL : answer.token);
	g_string_append(story.text, answer.error ? answer.error : "");
	g_free(own_begin_write(&own));
	answer_clear(&answer);
	mirror_complete(&story.mirror);
	own_clear(&own);
	directory_free(context.directory);
	return g_string_free(story.text, FALSE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *whole = tell_story((const char *)data, size, size);
	g_autofree char *in_pieces = tell_story((const char *)data, size, 1 + size % 7);

	g_assert_cmpstr(whole, ==, in_pieces);
	return 0;
}
