/*
 * nerdctl's API. It asks for a "bypass" before each container starts, and expects a process that
 * listens on a socket of that container's own. Here that is a registration with a listener.
 */
#include "nerdctl.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/cli.h"
#include "endpoint.h"
#include "log.h"
#include "registry.h"

/* NULL for NULL, and for any other kind of registration. */
static JsonObject *get_spec(const struct registration *registration)
{
	return registration ? json_find_object(registration->record, PATH("spec")) : NULL;
}

void nerdctl_write_pids(const struct daemon *daemon)
{
	const struct registration *each;

	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		if (*json_get_text(get_spec(each), "pidFilePath"))
			endpoint_write_pid(json_get_text(get_spec(each), "pidFilePath"));
}

/* Spares those that the other spec has too. Either may be NULL. */
static void remove_files(JsonObject *spec, JsonObject *other)
{
	for (const char *const *name = PATH("socketPath", "pidFilePath"); *name; name++)
		if (!g_str_equal(json_get_text(spec, *name), json_get_text(other, *name)))
			unlink(json_get_text(spec, *name));
}

void nerdctl_remove_files(const struct daemon *daemon)
{
	const struct registration *each;

	for (guint i = 0; (each = registry_get(daemon, i)); i++)
		remove_files(get_spec(each), NULL);
}

bool nerdctl_stop(struct request *request, G_GNUC_UNUSED GError **error)
{
	struct registration *found =
		registry_find(request->daemon, REGISTRATION_NERDCTL, request->id);

	remove_files(get_spec(found), NULL);
	registry_end(found);
	return true;
}

static void describe(JsonObject *json, const struct registration *registration)
{
	json_object_set_string_member(json, "id", registration->id);
	json_object_set_int_member(json, "pid", getpid());
	json_object_set_object_member(json, "spec", json_object_ref(get_spec(registration)));
}

bool nerdctl_list(struct request *request, G_GNUC_UNUSED GError **error)
{
	const struct registration *each;

	request->list = json_array_new();
	for (guint i = 0; (each = registry_get(request->daemon, i)); i++)
		if (each->kind == REGISTRATION_NERDCTL)
			describe(json_append_object(request->list), each);
	return true;
}

static bool read_port(oci_settings *settings, JsonObject *port, GError **error)
{
	JsonArray *protocols;
	gint64 outer, inner;
	const char *ip;

	if (!json_fold_names(port, PATH("protos", "parentIP", "parentPort", "childPort"), error) ||
	    !json_read_list(port, "protos", G_TYPE_STRING, &protocols, error) ||
	    !json_read_string(port, "parentIP", &ip, error) ||
	    !json_read_number(port, "parentPort", UINT16_MAX, &outer, error) ||
	    !json_read_number(port, "childPort", UINT16_MAX, &inner, error))
		return false;
	for (guint i = 0; i < MAX(json_list_length(protocols), 1); i++) {
		const char *protocol = json_list_length(protocols) ?
					       json_array_get_string_element(protocols, i) :
					       "";
		g_autofree char *text = cli_format_port(ip, outer, inner, protocol);

		b4ns_oci_settings_add(settings, "publish", text, NULL);
	}
	return true;
}

static bool read_spec(oci_settings *settings, JsonObject *spec, GError **error)
{
	JsonArray *ports, *subnets;
	JsonNode *ignore_bind;
	const char *text;

	if (!json_fold_names(spec,
			     PATH("id", "socketPath", "pidFilePath", "logFilePath", "portMapping",
				  "ignoreSubnets", "ignoreBind"),
			     error) ||
	    !json_read_string(spec, "id", &text, error) ||
	    !json_read_list(spec, "portMapping", JSON_TYPE_OBJECT, &ports, error) ||
	    !json_read_list(spec, "ignoreSubnets", G_TYPE_STRING, &subnets, error) ||
	    !json_read_member(spec, "ignoreBind", G_TYPE_BOOLEAN, &ignore_bind, error))
		return false;
	for (const char *const *name = PATH("socketPath", "pidFilePath", "logFilePath"); *name;
	     name++) {
		if (!json_read_string(spec, *name, &text, error))
			return false;
		if (text && *text && *text != '/')
			return fail(error, "bad \"%s\" '%s': it must be absolute", *name, text);
	}
	if (ignore_bind && json_node_get_boolean(ignore_bind))
		b4ns_oci_settings_add(settings, "ignore-bind", "true", NULL);
	for (guint i = 0; i < json_list_length(subnets); i++)
		b4ns_oci_settings_add(settings, "ignore", json_array_get_string_element(subnets, i),
				      NULL);
	for (guint i = 0; i < json_list_length(ports); i++)
		if (!read_port(settings, json_array_get_object_element(ports, i), error))
			return false;
	return true;
}

/* The folders above path that do not exist, the innermost first. */
static GPtrArray *list_missing_folders(const char *path)
{
	GPtrArray *missing = g_ptr_array_new_with_free_func(g_free);
	char *folder;

	while (folder = g_path_get_dirname(path), access(folder, F_OK) < 0 && errno == ENOENT) {
		g_ptr_array_add(missing, folder);
		path = folder;
	}
	g_free(folder);
	return missing;
}

/* nerdctl does not always delete a container that was killed, so its socket may still be ours. */
static bool listen_for(struct registration *registration, const struct registration *old,
		       GError **error)
{
	const char *path = json_get_text(get_spec(registration), "socketPath");
	g_autofree char *folder = g_path_get_dirname(path);
	int fd = g_mkdir_with_parents(folder, 0700) < 0 ? -errno :
							  endpoint_listen(path, SOCK_STREAM);

	if (fd == -EADDRINUSE && old &&
	    g_str_equal(path, json_get_text(get_spec(old), "socketPath")))
		fd = (fd = fcntl(old->fd, F_DUPFD_CLOEXEC, 0)) < 0 ? -errno : fd;
	registration->fd = MAX(fd, -1);
	return fd >= 0 ||
	       fail_with(error, -fd, "cannot listen on %s: %s", path, endpoint_explain(-fd));
}

static bool check_file(JsonObject *spec, const char *name, GError **error)
{
	const char *path = json_get_text(spec, name);

	return !*path || endpoint_can_write(path) ||
	       fail_with(error, errno, "cannot write %s: %s", path, g_strerror(errno));
}

static bool place(struct registration *registration, const oci_settings *settings, GError **error)
{
	struct daemon *daemon = registration->daemon;
	struct registration *old = registry_find(daemon, REGISTRATION_NERDCTL, registration->id);
	JsonObject *spec = get_spec(registration);
	g_autoptr(JsonObject) old_spec = old ? json_object_ref(get_spec(old)) : NULL;
	const char *socket = json_get_text(spec, "socketPath");
	g_autoptr(GPtrArray) folders = list_missing_folders(socket);

	if (listen_for(registration, old, error) && check_file(spec, "logFilePath", error) &&
	    check_file(spec, "pidFilePath", error) &&
	    registry_place(registration, settings,
			   registry_find_member(daemon, registration->id, 0), error)) {
		remove_files(old_spec, spec);
		return true;
	}
	if (registration->fd >= 0 && !g_str_equal(socket, json_get_text(old_spec, "socketPath")))
		unlink(socket);
	for (guint i = 0; i < folders->len; i++)
		unlinkat(AT_FDCWD, folders->pdata[i], AT_REMOVEDIR);
	return false;
}

bool nerdctl_start(struct request *request, GError **error)
{
	g_autoptr(oci_settings) settings = b4ns_oci_settings_new();
	g_autofree char *usual = cli_socket_of("bypass4netns");
	g_autoptr(registration_t) registration = NULL;
	JsonObject *spec = request->body;
	int log;

	if (!read_spec(settings, spec, error))
		return false;
	if (!*json_get_text(spec, "socketPath") && !usual)
		return fail(error, "\"socketPath\" is missing");
	if (!*json_get_text(spec, "socketPath"))
		json_object_set_string_member(spec, "socketPath", usual);
	registration = registration_new(request->daemon, REGISTRATION_NERDCTL,
					json_get_text(spec, "id"), error);
	if (!registration)
		return false;
	json_object_set_object_member(registration->record, "spec", json_object_ref(spec));
	if (!place(registration, settings, error))
		return false;
	log = log_open_copy(json_get_text(spec, "logFilePath"));
	if (log >= 0)
		close(log);
	endpoint_write_pid(json_get_text(spec, "pidFilePath"));
	describe(request->answer, g_steal_pointer(&registration));
	return true;
}
