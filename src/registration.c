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

oci_settings *registration_read_settings(const struct registration *registration)
{
	JsonArray *words = json_get_list(registration->record, "settings", G_TYPE_STRING);
	oci_settings *settings = b4ns_oci_settings_new();

	for (guint i = 0; i + 1 < json_list_length(words); i += 2)
		b4ns_oci_settings_add(settings, json_array_get_string_element(words, i),
				      json_array_get_string_element(words, i + 1), NULL);
	return settings;
}

void registration_set_settings(struct registration *registration, const oci_settings *settings)
{
	JsonArray *words = json_array_new();

	for (const char *const *word = b4ns_oci_settings_list(settings); *word; word++)
		json_array_add_string_element(words, *word);
	json_object_set_array_member(registration->record, "settings", words);
	b4ns_oci_settings_free(registration->settings);
	registration->settings = registration_read_settings(registration);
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
	};
	g_strlcpy(registration->key, key, sizeof(registration->key));
	registration->settings = registration_read_settings(registration);
	return registration;
}

struct registration *registration_new(struct daemon *daemon, enum registration_kind kind,
				      const char *id, GError **error)
{
	/* Fallback workers are forks of one process, and may draw the same random numbers. */
	g_autofree char *key =
		g_strdup_printf("%08x%08x", g_random_int(), (guint32)g_get_real_time());
	g_autoptr(registration_t) registration = NULL;
	JsonObject *record;

	if (!*id || strlen(id) > LONGEST_ID || !g_utf8_validate(id, -1, NULL)) {
		fail(error, "\"id\" must have from 1 to 255 bytes of text");
		return NULL;
	}
	record = json_object_new();
	json_object_set_int_member(record, "kind", kind);
	json_object_set_string_member(record, "id", id);
	json_object_set_int_member(record, "made", g_get_monotonic_time());
	registration = make(daemon, record, key);
	registration->record_fd = memfd_create("bypass4netns-registration", MFD_CLOEXEC);
	if (registration->record_fd >= 0)
		return g_steal_pointer(&registration);
	fail_with(error, errno, "cannot keep the settings: %s", g_strerror(errno));
	return NULL;
}

struct registration *registration_restore(struct daemon *daemon, GHashTable *fds, const char *name)
{
	const char *key = name + strlen(FDSTORE_RECORD);
	g_autofree char *text = store_read_text(GPOINTER_TO_INT(g_hash_table_lookup(fds, name)));
	JsonObject *record = json_read_object(text, strlen(text), NULL);
	struct registration *registration = record ? make(daemon, record, key) : NULL;

	if (!registration)
		return NULL;
	registration->record_fd = fdstore_take_at(fds, FDSTORE_RECORD, key);
	registration->fd = fdstore_take_at(fds, FDSTORE_RECORD_FD, key);
	registration->process = fdstore_take_at(fds, FDSTORE_RECORD_PROCESS, key);
	return registration;
}

void registration_take_details(struct registration *registration, JsonObject *from)
{
	for (const char *const *name = PATH("name", "netns", "enginePorts"); *name; name++)
		if (json_object_has_member(from, *name))
			json_object_set_member(registration->record, *name,
					       json_object_dup_member(from, *name));
}

/* The record comes last and goes first, so that one in the store is whole. */
void registration_save(struct registration *registration)
{
	g_autofree char *text = json_print_object(registration->record, false);
	struct store *store = registration->daemon->store;

	store_write_text(registration->record_fd, text);
	store_put_at(store, FDSTORE_RECORD_FD, registration->key, registration->fd);
	store_put_at(store, FDSTORE_RECORD_PROCESS, registration->key, registration->process);
	store_put_at(store, FDSTORE_RECORD, registration->key, registration->record_fd);
}

void registration_free(struct registration *registration)
{
	for (const char *const *prefix =
		     PATH(FDSTORE_RECORD, FDSTORE_RECORD_FD, FDSTORE_RECORD_PROCESS);
	     *prefix; prefix++)
		store_put_at(registration->daemon->store, *prefix, registration->key, -1);
	loop_unwatch(&registration->watch);
	loop_unwatch(&registration->listening);
	fd_close(&registration->record_fd);
	fd_close(&registration->fd);
	fd_close(&registration->process);
	b4ns_config_unref(registration->config);
	b4ns_container_unref(registration->container);
	b4ns_oci_settings_free(registration->settings);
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
