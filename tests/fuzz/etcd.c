/* etcd's answers, from the bytes to the directory. How they are cut into pieces must not matter. */
#include "etcd/mirror.h"
#include "fuzz.h"

enum { LEASE = 77 };

struct directory {
	GString *story;
	GHashTable *services;
	struct mirror *mirror;
	bool watching;
};

static void check_printable(const char *text)
{
	for (; text && *text; text++)
		g_assert_true(g_ascii_isprint(*text));
}

static void on_log(G_GNUC_UNUSED const struct b4ns_context *context,
		   G_GNUC_UNUSED enum b4ns_log_level level, const char *format, ...)
{
	g_autofree char *line = NULL;
	va_list arguments;

	va_start(arguments, format);
	line = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	check_printable(line);
	g_assert_cmpuint(strlen(line), <, 1000);
}

static void offer_one(G_GNUC_UNUSED struct directory *directory, directory_fn visit, void *data)
{
	struct address inside = { .port = 80 };

	ip_parse("10.4.1.2", &inside.ip);
	if (visit)
		visit(&inside, &(struct address){ .port = 8080 }, data);
}

static const char *put_remote(struct directory *directory, const struct address *inside,
			      const struct address *host)
{
	g_string_append_printf(directory->story, "peer %s %s\n", address_format(inside).text,
			       host ? address_format(host).text : "-");
	return NULL;
}

static const char *put_service(struct directory *directory, const struct address *service,
			       const char *backends)
{
	struct address_text name = address_format(service);

	g_string_append_printf(directory->story, "service %s %s\n", name.text,
			       backends ? backends : "-");
	if (backends)
		g_hash_table_add(directory->services, g_strdup(name.text));
	else
		g_hash_table_remove(directory->services, name.text);
	return NULL;
}

static void forget(struct directory *directory)
{
	g_string_append(directory->story, "forget\n");
}

static void ignore(G_GNUC_UNUSED void *data)
{
}

static const char *on_record(const struct record *record, void *data)
{
	const struct directory *directory = data;

	return (directory->watching ? mirror_take_change : mirror_take_listed)(directory->mirror,
									       record, LEASE);
}

static const char *on_answer(const struct answer *answer, void *data)
{
	struct directory *directory = data;
	g_autofree char *next = mirror_next_page(directory->mirror);

	check_printable(answer->error);
	check_printable(answer->token);
	g_string_append_printf(directory->story, "answer %s\n", next);
	/* Answers are taken for changes and for pages in turn. */
	directory->watching = !directory->watching;
	return directory->watching ? mirror_end_page(directory->mirror, answer->more) : NULL;
}

static char *tell_story(const char *bytes, size_t size, size_t piece)
{
	static const struct reader_calls calls = { on_record, on_answer };
	g_autoptr(GHashTable) services =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct directory directory = { g_string_new(NULL), services, .watching = true };
	const struct core core = { .directory = &directory,
				   .log = on_log,
				   .directory_watch = offer_one,
				   .directory_put_remote = put_remote,
				   .directory_put_service = put_service,
				   .directory_forget_remote = forget };
	struct in6_addr host = ip_from_bytes(AF_INET, (uint8_t[]){ 203, 0, 113, 1 });
	struct own *own = own_new(&core, &host, ignore, NULL);
	struct reader *reader = reader_new(&calls, &directory);
	const char *problem = NULL;

	directory.mirror = mirror_new(&core, own);
	for (size_t at = 0; at < size && !problem; at += piece)
		problem = reader_feed(reader, bytes + at, MIN(piece, size - at));
	g_string_append(directory.story, problem ? problem : "");
	g_free(own_begin_write(own, LEASE));
	reader_free(reader);
	mirror_free(directory.mirror);
	own_free(own);
	g_assert_cmpuint(g_hash_table_size(services), ==, 0);
	return g_string_free(directory.story, FALSE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *whole = tell_story((const char *)data, size, size);
	g_autofree char *in_pieces = tell_story((const char *)data, size, 1 + size % 7);

	g_assert_cmpstr(whole, ==, in_pieces);
	return 0;
}
