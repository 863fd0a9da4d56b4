/*
 * A registration says who asked for which settings. To outlive a crash, it is one JSON record and
 * up to two more descriptors in the store.
 */
#include "registration.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "common/fd.h"
#include "common/process.h"
#include "fdstore.h"
#include "loop.h"
#include "store.h"

enum { LONGEST_ID = 255 };

GPtrArray *registration_list_values(const struct registration *registration, const char *key)
{
	GPtrArray *values = g_ptr_array_new();

	for (void **pair = registration->words->pdata; *pair; pair += 2)
		if (g_str_equal(pair[0], key))
			g_ptr_array_add(values, pair[1]);
	return values;
}

static void add_port(const char *port, void *ports)
{
	g_ptr_array_add(ports, g_strdup(port));
}

/* The ports are parsed as one list, so that the library's limit holds for them all together. */
bool registration_read_settings(struct registration *registration, GError **error)
{
	JsonArray *words = json_get_list(registration->record, "settings", G_TYPE_STRING);
	struct b4ns_config *parser = b4ns_config_new(registration->daemon->context, NULL);
	g_autoptr(GPtrArray) lists = NULL;
	g_autofree char *all = NULL;
	bool good;

	g_ptr_array_set_size(registration->words, 0);
	g_ptr_array_set_size(registration->ports, 0);
	for (guint i = 0; i < json_list_length(words) / 2 * 2; i++)
		g_ptr_array_add(registration->words,
				(void *)json_array_get_string_element(words, i));
	g_ptr_array_add(registration->words, NULL);
	lists = registration_list_values(registration, "publish");
	g_ptr_array_add(lists, NULL);
	all = g_strjoinv(",", (GStrv)lists->pdata);
	good = lists->len == 1 ||
	       b4ns_config_parse_ports(parser, all, add_port, registration->ports) >= 0 ||
	       fail(error, "%s", b4ns_config_get_error(parser));
	b4ns_config_unref(parser);
	return good;
}

/* Takes the record. */
static struct registration *make(struct daemon *daemon, JsonObject *record, const char *key)
{
	struct registration *registration = g_new(struct registration, 1);

	*registration = (struct registration){
		.daemon = daemon,
		.kind = (enum registration_kind)json_get_number(record, "kind"),
		.id = json_get_text(record, "id"),
		.record = record,
		.record_fd = -1,
		.fd = -1,
		.process = -1,
		.words = g_ptr_array_new(),
		.ports = g_ptr_array_new_with_free_func(g_free),
		.secured = g_hash_table_new(g_str_hash, g_str_equal),
	};
	g_strlcpy(registration->key, key, sizeof(registration->key));
	return registration;
}

/* Each item of a list of ports stands alone, so that one that is taken does not cost the rest. */
static JsonArray *write_words(const char *const *pair)
{
	JsonArray *words = json_array_new();

	for (; *pair; pair += 2) {
		bool is_list = *pair[1] && g_str_equal(pair[0], "publish");
		g_auto(GStrv) items = is_list ? g_strsplit(pair[1], ",", -1) : NULL;

		for (guint i = 0; is_list ? items[i] != NULL : i == 0; i++) {
			json_array_add_string_element(words, pair[0]);
			json_array_add_string_element(words,
						      is_list ? g_strstrip(items[i]) : pair[1]);
		}
	}
	return words;
}

struct registration *registration_new(struct daemon *daemon, enum registration_kind kind,
				      const char *id, const oci_settings *settings, GError **error)
{
	/* Fallback workers are forks of one process, and may draw the same random numbers. */
	g_autofree char *key =
		g_strdup_printf("%08x%08x", g_random_int(), (guint32)g_get_real_time());
	g_autoptr(registration_t) registration = NULL;
	g_autofree char *problem = NULL;
	JsonObject *record;

	if (!*id || strlen(id) > LONGEST_ID || !g_utf8_validate(id, -1, NULL)) {
		fail(error, "\"id\" must have from 1 to 255 bytes of text");
		return NULL;
	}
	record = json_object_new();
	json_object_set_int_member(record, "kind", kind);
	json_object_set_string_member(record, "id", id);
	json_object_set_int_member(record, "made", g_get_monotonic_time());
	json_object_set_array_member(record, "settings",
				     write_words(b4ns_oci_settings_list(settings)));
	registration = make(daemon, record, key);
	if (!registration_read_settings(registration, error))
		return NULL;
	if (b4ns_oci_settings_check(settings, daemon->context, &problem) == 0)
		return g_steal_pointer(&registration);
	fail(error, "%s", problem);
	return NULL;
}

static int take_fd(GHashTable *fds, const char *prefix, const char *key)
{
	g_autofree char *name = g_strconcat(prefix, key, NULL);

	return fdstore_take(fds, name);
}

struct registration *registration_restore(struct daemon *daemon, GHashTable *fds, const char *name)
{
	const char *key = name + strlen(FDSTORE_RECORD);
	g_autofree char *text = store_read_text(GPOINTER_TO_INT(g_hash_table_lookup(fds, name)));
	JsonObject *record = json_read_object(text, strlen(text), NULL);
	struct registration *registration = record ? make(daemon, record, key) : NULL;

	if (!registration)
		return NULL;
	registration->record_fd = take_fd(fds, FDSTORE_RECORD, key);
	registration->fd = take_fd(fds, FDSTORE_RECORD_FD, key);
	registration->process = take_fd(fds, FDSTORE_RECORD_PROCESS, key);
	registration_read_settings(registration, NULL);
	return registration;
}

void registration_take_details(struct registration *registration, JsonObject *from)
{
	for (const char *const *name = PATH("name", "netns", "enginePorts"); *name; name++)
		if (json_object_has_member(from, *name))
			json_object_set_member(registration->record, *name,
					       json_object_dup_member(from, *name));
}

bool registration_prepare(struct registration *registration, GError **error)
{
	registration->record_fd = memfd_create("bypass4netns-registration", MFD_CLOEXEC);
	return registration->record_fd >= 0 ||
	       fail_with(error, errno, "cannot keep the settings: %s", g_strerror(errno));
}

static void store_fd(const struct registration *registration, const char *prefix, int fd)
{
	g_autofree char *name = g_strconcat(prefix, registration->key, NULL);

	store_put(name, fd, registration->daemon->store);
}

/* The record comes last and goes first, so that one in the store is whole. */
void registration_save(struct registration *registration)
{
	g_autofree char *text = json_print_object(registration->record, false);

	store_write_text(registration->record_fd, text);
	store_fd(registration, FDSTORE_RECORD_FD, registration->fd);
	store_fd(registration, FDSTORE_RECORD_PROCESS, registration->process);
	store_fd(registration, FDSTORE_RECORD, registration->record_fd);
}

void registration_free(struct registration *registration)
{
	for (const char *const *prefix =
		     PATH(FDSTORE_RECORD, FDSTORE_RECORD_FD, FDSTORE_RECORD_PROCESS);
	     *prefix; prefix++)
		store_fd(registration, *prefix, -1);
	loop_unwatch(&registration->watch);
	loop_unwatch(&registration->listening);
	fd_close(&registration->record_fd);
	fd_close(&registration->fd);
	fd_close(&registration->process);
	b4ns_config_unref(registration->config);
	b4ns_container_unref(registration->container);
	g_hash_table_unref(registration->secured);
	g_ptr_array_unref(registration->ports);
	g_ptr_array_unref(registration->words);
	json_object_unref(registration->record);
	g_free(registration);
}

bool registration_has_process(const struct registration *registration, pid_t pid)
{
	auto_fd network = registration->kind == REGISTRATION_POD ? process_open_network(pid) : -1;
	struct stat ours, theirs;

	return network >= 0 && fstat(registration->fd, &ours) == 0 &&
	       fstat(network, &theirs) == 0 && ours.st_ino == theirs.st_ino;
}
