/*
 * nerdctl's API. It asks for a "bypass" before each container starts, and expects a process that
 * listens on a socket of that container's own. Here that is a claim with a listener.
 */
#include "bypass.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "admit.h"
#include "claim.h"
#include "common/cli.h"
#include "endpoint.h"
#include "settings.h"

static JsonObject *get_spec(const struct claim *claim)
{
	return json_object_get_object_member(claim->record, "spec");
}

/* "" if it has none, as any other kind of claim. */
static const char *get_path(const struct claim *claim, const char *name)
{
	return claim->kind == CLAIM_BYPASS ? json_get_text(get_spec(claim), name) : "";
}

static int open_log(const char *path)
{
	return open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
}

static void log_for(const struct claim *claim, enum b4ns_log_level level, const char *message)
{
	int fd = open_log(get_path(claim, "logFilePath"));

	if (fd < 0)
		return;
	cli_log_with_time(fd, level, message);
	close(fd);
}

/* The library begins a line with the first 64 bytes of the container's name. */
void bypass_log(enum b4ns_log_level level, const char *message, void *daemon)
{
	const struct claim *claim;

	cli_log(level, message, NULL);
	for (guint i = 0; (claim = claims_get(daemon, i)); i++) {
		const char *name;
		size_t length;

		if (claim->kind != CLAIM_BYPASS)
			continue;
		name = json_get_text(claim->record, "container");
		length = strnlen(name, 64);
		if (length && strncmp(message, name, length) == 0 && message[length] == ':')
			log_for(claim, level, message);
	}
}

void bypass_write_pids(const struct daemon *daemon)
{
	const struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (*get_path(claim, "pidFilePath"))
			endpoint_write_pid(get_path(claim, "pidFilePath"));
}

static void remove_files(JsonObject *spec)
{
	unlink(json_get_text(spec, "socketPath"));
	unlink(json_get_text(spec, "pidFilePath"));
}

void bypass_remove_files(const struct daemon *daemon)
{
	const struct claim *claim;

	for (guint i = 0; (claim = claims_get(daemon, i)); i++)
		if (claim->kind == CLAIM_BYPASS)
			remove_files(get_spec(claim));
}

static void stop(struct daemon *daemon, const char *id)
{
	struct claim *claim = claims_find(daemon, CLAIM_BYPASS, id);

	if (claim)
		remove_files(get_spec(claim));
	claim_end(claim);
}

bool bypass_stop(struct api_call *call, G_GNUC_UNUSED GError **error)
{
	stop(call->daemon, call->id);
	return true;
}

static void describe(GString *json, const struct claim *claim)
{
	g_autofree char *spec = json_print_object(get_spec(claim), false);

	g_string_append(json, "{\"id\":");
	http_quote(json, claim->id);
	g_string_append_printf(json, ",\"pid\":%d,\"spec\":%s}", getpid(), spec);
}

bool bypass_list(struct api_call *call, G_GNUC_UNUSED GError **error)
{
	const struct claim *claim;

	g_string_append_c(call->answer, '[');
	for (guint i = 0; (claim = claims_get(call->daemon, i)); i++)
		if (claim->kind == CLAIM_BYPASS)
			describe(g_string_append(call->answer, call->answer->len > 1 ? "," : ""),
				 claim);
	g_string_append_c(call->answer, ']');
	return true;
}

static bool read_port(GArray *settings, JsonObject *port, GError **error)
{
	JsonArray *protocols;
	gint64 outer, inner;
	const char *ip;

	if (!json_read_list(port, "protos", G_TYPE_STRING, &protocols, error) ||
	    !json_read_string(port, "parentIP", &ip, error) ||
	    !json_read_number(port, "parentPort", UINT16_MAX, &outer, error) ||
	    !json_read_number(port, "childPort", UINT16_MAX, &inner, error))
		return false;
	for (guint i = 0; i < MAX(json_list_length(protocols), 1); i++) {
		const char *protocol = json_list_length(protocols) ?
					       json_array_get_string_element(protocols, i) :
					       "";
		g_autofree char *text = cli_format_port(ip, outer, inner, protocol);

		settings_add(settings, "publish", text, SOURCE_METADATA, 0);
	}
	return true;
}

static bool read_spec(GArray *settings, JsonObject *spec, GError **error)
{
	static const char *const paths[] = { "socketPath", "pidFilePath", "logFilePath" };
	JsonArray *ports, *subnets;
	JsonNode *ignore_bind;
	const char *text;

	if (!json_read_string(spec, "id", &text, error) || !api_check_id(text, error) ||
	    !json_read_list(spec, "portMapping", JSON_TYPE_OBJECT, &ports, error) ||
	    !json_read_list(spec, "ignoreSubnets", G_TYPE_STRING, &subnets, error) ||
	    !json_read_member(spec, "ignoreBind", G_TYPE_BOOLEAN, &ignore_bind, error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
		if (!json_read_string(spec, paths[i], &text, error))
			return false;
		if (text && *text && *text != '/')
			return fail(error, "bad \"%s\" '%s': it must be absolute", paths[i], text);
	}
	if (ignore_bind && json_node_get_boolean(ignore_bind))
		settings_add(settings, "ignore-bind", "true", SOURCE_METADATA, 0);
	for (guint i = 0; i < json_list_length(subnets); i++)
		settings_add(settings, "ignore", json_array_get_string_element(subnets, i),
			     SOURCE_METADATA, 0);
	for (guint i = 0; i < json_list_length(ports); i++)
		if (!read_port(settings, json_array_get_object_element(ports, i), error))
			return false;
	return true;
}

static int listen_at(const char *path, GError **error)
{
	g_autofree char *folder = g_path_get_dirname(path);
	int fd = g_mkdir_with_parents(folder, 0700) < 0 ? -errno :
							  endpoint_listen(path, SOCK_STREAM);

	if (fd < 0)
		fail_with(error, -fd, "cannot listen on %s: %s", path, endpoint_explain(-fd));
	return fd;
}

static bool make_files(const struct claim *claim, GError **error)
{
	const char *log = get_path(claim, "logFilePath"), *pid = get_path(claim, "pidFilePath");
	int fd = *log ? open_log(log) : -1;

	if (*log && fd < 0)
		return fail_with(error, errno, "cannot write %s: %s", log, g_strerror(errno));
	if (fd >= 0)
		close(fd);
	return !*pid || endpoint_write_pid(pid) ||
	       fail_with(error, errno, "cannot write %s: %s", pid, g_strerror(errno));
}

bool bypass_start(struct api_call *call, GError **error)
{
	g_autoptr(GArray) settings = settings_new();
	g_autofree char *fallback = cli_socket_of("bypass4netns");
	const char *id = json_get_text(call->body, "id");
	struct claim *claim;
	int listener;

	if (!read_spec(settings, call->body, error) ||
	    !api_check_settings(call->daemon, settings, error))
		return false;
	if (!*json_get_text(call->body, "socketPath") && !fallback)
		return fail(error, "\"socketPath\" is missing");
	if (!*json_get_text(call->body, "socketPath"))
		json_object_set_string_member(call->body, "socketPath", fallback);
	/* A container that was killed, or whose start failed, is not always deleted. */
	stop(call->daemon, id);
	listener = listen_at(json_get_text(call->body, "socketPath"), error);
	if (listener < 0)
		return false;
	claim = claim_new(call->daemon, CLAIM_BYPASS, id, settings, listener, 0);
	json_object_set_object_member(claim->record, "spec", json_object_ref(call->body));
	if (!claim_place(claim, admit_find_member(call->daemon, id, 0), error)) {
		unlink(json_get_text(call->body, "socketPath"));
		return false;
	}
	if (!make_files(claim, error)) {
		unlink(json_get_text(call->body, "socketPath"));
		claim_end(claim);
		return false;
	}
	describe(call->answer, claim);
	return true;
}
