/* The control API's routes. bypass4netns(1) describes them. */
#include "api.h"

#include <errno.h>
#include <unistd.h>

#include "admit.h"
#include "bypass.h"
#include "claim.h"
#include "common/cli.h"
#include "common/process.h"
#include "oci.h"
#include "settings.h"
#include "status.h"

enum { MOST_CLAIMS = 4096, MOST_ENGINE_PORTS = 1024 };

bool api_check_id(const char *id, GError **error)
{
	return (id && *id && strlen(id) <= LONGEST_ID && g_utf8_validate(id, -1, NULL)) ||
	       fail(error, "\"id\" must have from 1 to 255 bytes of text");
}

bool api_check_settings(const struct daemon *daemon, const GArray *settings, GError **error)
{
	struct b4ns_config *config = b4ns_config_new(daemon->context, daemon->config);
	bool good =
		!claims_get(daemon, MOST_CLAIMS) ||
		fail_with(error, ENOSPC, "the daemon has 4096 containers, pods and reservations");

	for (guint i = 0; good && i < settings->len; i++) {
		const struct setting *setting = SETTING_AT(settings, i);

		b4ns_config_set_ignore_bind(config, true);
		good = setting_apply(config, setting, error);
		if (!good && setting->source == SOURCE_ANNOTATION)
			g_prefix_error(error, "annotation: ");
	}
	b4ns_config_unref(config);
	return good;
}

/* What a reservation and a pod have in common. */
static GArray *read_wishes(const struct api_call *call, const char *id, gint64 *holder,
			   GError **error)
{
	g_autoptr(GArray) settings = settings_new();
	const char *metadata, *name;
	JsonArray *engine_ports;
	gint64 netns;

	if (!api_check_id(id, error) || !json_read_string(call->body, "name", &name, error) ||
	    !json_read_number(call->body, "holder", G_MAXINT, holder, error) ||
	    !json_read_number(call->body, "netns", G_MAXINT64, &netns, error) ||
	    !json_read_list(call->body, "enginePorts", G_TYPE_STRING, &engine_ports, error) ||
	    !json_read_string(call->body, "metadata", &metadata, error) ||
	    !oci_read_annotations(settings, call->body, error) ||
	    (metadata && !settings_read_metadata(settings, metadata, error)) ||
	    !api_check_settings(call->daemon, settings, error))
		return NULL;
	if (json_list_length(engine_ports) <= MOST_ENGINE_PORTS)
		return g_steal_pointer(&settings);
	fail(error, "\"enginePorts\" has more than 1024 ports or ranges");
	return NULL;
}

static const char *in_force(const struct api_call *call, const GArray *own, const char *key)
{
	return settings_get(own, key, settings_get(call->daemon->settings, key, "false"));
}

static bool reserve(struct api_call *call, GError **error)
{
	const char *id = json_get_text(call->body, "id");
	gint64 holder;
	g_autoptr(GArray) settings = read_wishes(call, id, &holder, error);
	g_autofree char *udp = NULL;
	struct claim *claim;

	if (!settings)
		return false;
	claim_end(claims_find(call->daemon, CLAIM_RESERVATION, id));
	claim = claim_new(call->daemon, CLAIM_RESERVATION, id, settings, -1, (pid_t)holder);
	claim_take_details(claim, call->body);
	if (!claim_place(claim, NULL, error))
		return false;
	udp = g_ascii_strdown(in_force(call, settings, "udp"), -1);
	g_string_printf(
		call->answer,
		"{\"token\":\"%s\",\"udp\":\"%s\",\"standalone\":%s,"
		"\"ignoreBind\":%s,\"tcpTraps\":%s,\"redirects\":%s}",
		claim->key, udp, in_force(call, settings, "standalone"),
		in_force(call, settings, "ignore-bind"), in_force(call, settings, "tcp-traps"),
		g_str_equal(in_force(call, settings, "redirect"), "false") ? "false" : "true");
	return true;
}

static bool get_pod(struct api_call *call, GError **error)
{
	const struct claim *claim = claims_find(call->daemon, CLAIM_POD, call->id);

	if (!claim)
		return fail_with(error, ENOENT, "there is no pod '%s'", call->id);
	status_describe_claim(call->answer, claim);
	return true;
}

static bool put_pod(struct api_call *call, GError **error)
{
	gint64 holder;
	g_autoptr(GArray) settings = read_wishes(call, call->id, &holder, error);
	struct b4ns_container *container;
	struct claim *claim;
	gint64 pid;
	int fd = -1;

	if (!settings || !json_read_number(call->body, "pid", G_MAXINT, &pid, error))
		return false;
	if (json_object_has_member(call->body, "pid")) {
		pid = pid ? pid : call->peer;
		fd = process_open_network((pid_t)pid);
		if (fd < 0)
			return fail(error, "cannot find the network of process %d: %s", (pid_t)pid,
				    g_strerror(errno));
	}
	claim_end(claims_find(call->daemon, CLAIM_POD, call->id));
	claim = claim_new(call->daemon, CLAIM_POD, call->id, settings, fd, (pid_t)holder);
	if (claim_has_process(claim, getpid())) {
		claim_end(claim);
		return fail(error, "process %d is on the host's network, not in a pod's",
			    (pid_t)pid);
	}
	if (holder && claim->holder < 0) {
		claim_end(claim);
		return fail(error, "the holder, process %d, is gone", (pid_t)holder);
	}
	claim_take_details(claim, call->body);
	container = admit_find_network(call->daemon, (pid_t)pid);
	if (!container)
		container = admit_find_member(call->daemon, call->id, 0);
	return claim_place(claim, container, error) && get_pod(call, error);
}

static bool delete_pod(struct api_call *call, G_GNUC_UNUSED GError **error)
{
	claim_end(claims_find(call->daemon, CLAIM_POD, call->id));
	return true;
}

/* By the whole id or name of any claim on it, or else by the start of just one's id. */
static struct b4ns_container *find_container(const struct api_call *call, GError **error)
{
	struct b4ns_container *exact = admit_find_name(call->daemon, call->id), *partial = NULL;
	const struct claim *claim;
	bool ambiguous = false;

	for (guint i = 0; (claim = claims_get(call->daemon, i)); i++) {
		if (!claim->container)
			continue;
		if (g_str_equal(claim->id, call->id) ||
		    g_str_equal(json_get_text(claim->record, "name"), call->id))
			exact = claim->container;
		if (g_str_has_prefix(claim->id, call->id)) {
			ambiguous |= partial && partial != claim->container;
			partial = claim->container;
		}
	}
	if (exact || (partial && !ambiguous))
		return exact ? exact : partial;
	fail_with(error, partial ? EINVAL : ENOENT, "%s container's id begins with '%s'",
		  partial ? "more than one" : "no", call->id);
	return NULL;
}

static bool get_container(struct api_call *call, GError **error)
{
	struct b4ns_container *container = find_container(call, error);

	if (container)
		status_describe_container(call->answer, call->daemon, container, true);
	return container != NULL;
}

static bool has_port(const struct b4ns_config *config)
{
	struct sockaddr_storage host;
	uint16_t port;

	return b4ns_config_get_port(config, 0, &host, &port) >= 0;
}

static bool change_ports(struct api_call *call, bool publish, GError **error)
{
	struct b4ns_container *container = find_container(call, error);
	struct b4ns_config *config = container ? b4ns_container_get_config(container) : NULL;
	const char *ports;
	int result;

	if (!config || !json_read_string(call->body, "ports", &ports, error))
		return false;
	if (!ports)
		return fail(error, "\"ports\" is missing");
	result = (publish ? b4ns_config_publish : b4ns_config_unpublish)(config, ports);
	if (result < 0)
		return fail_with(error, result == -EINVAL ? EINVAL : EBUSY, "%s",
				 b4ns_config_get_error(config));
	if (publish && !has_port(config))
		return fail_with(
			error, EBUSY,
			"cannot publish %s: ignore-bind leaves this container's ports to the engine",
			ports);
	cli_say(B4NS_LOG_INFO, "%.64s: %spublished %s", b4ns_container_get_name(container),
		publish ? "" : "un", ports);
	status_describe_container(call->answer, call->daemon, container, false);
	return true;
}

static bool publish(struct api_call *call, GError **error)
{
	return change_ports(call, true, error);
}

static bool unpublish(struct api_call *call, GError **error)
{
	return change_ports(call, false, error);
}

static bool get_status(struct api_call *call, G_GNUC_UNUSED GError **error)
{
	status_describe_daemon(call->answer, call->daemon);
	return true;
}

static const struct route {
	const char *method, *path;
	bool (*serve)(struct api_call *call, GError **error);
	int success;
	int failure; /* 0 to go by the error */
} routes[] = {
	{ "GET", "/v1/status", get_status, 200 },
	{ "GET", "/v1/containers/*", get_container, 200 },
	{ "POST", "/v1/containers/*/publish", publish, 200 },
	{ "POST", "/v1/containers/*/unpublish", unpublish, 200 },
	{ "POST", "/v1/reservations", reserve, 201 },
	{ "PUT", "/v1/pods/*", put_pod, 200 },
	{ "GET", "/v1/pods/*", get_pod, 200 },
	{ "DELETE", "/v1/pods/*", delete_pod, 200 },
	{ "GET", "/v1/bypass", bypass_list, 200 },
	{ "POST", "/v1/bypass", bypass_start, 201, 400 },
	{ "DELETE", "/v1/bypass/*", bypass_stop, 200 },
};

/* Sets *id to what stands for the "*", if there is one. */
static bool match(const char *pattern, const char *path, char **id)
{
	size_t before = strcspn(pattern, "*"), length;

	g_clear_pointer(id, g_free);
	if (!pattern[before] || strncmp(pattern, path, before) != 0)
		return !pattern[before] && g_str_equal(pattern, path);
	length = strcspn(path + before, "/");
	*id = g_uri_unescape_segment(path + before, path + before + length, NULL);
	return length && *id && g_str_equal(pattern + before + 1, path + before + length);
}

static int judge(const GError *error)
{
	if (error->code == EINVAL || error->code == EPERM)
		return 400;
	return error->code == ENOENT ? 404 : 409;
}

static GString *follow(const struct route *route, struct api_call *call, const char *text,
		       size_t length)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(JsonObject) body =
		length ? json_read_object(text, length, &error) : json_object_new();
	g_autoptr(GString) answer = g_string_new(NULL);

	call->body = body;
	call->answer = answer;
	claims_settle(call->daemon);
	if (!body)
		g_prefix_error(&error, "bad body: ");
	else if (route->serve(call, &error))
		return http_respond(route->success, answer->len ? answer->str : "{}");
	return http_refuse(route->failure ? route->failure : judge(error), error->message);
}

GString *api_serve(struct daemon *daemon, const struct http_request *request, const char *body,
		   pid_t peer)
{
	g_autofree char *id = NULL, *message = NULL;
	bool known = false;

	for (const struct route *route = routes; route < routes + G_N_ELEMENTS(routes); route++) {
		if (!match(route->path, request->path, &id))
			continue;
		if (g_str_equal(route->method, request->method))
			return follow(route, &(struct api_call){ daemon, id, .peer = peer }, body,
				      request->body_length);
		known = true;
	}
	message = g_strdup_printf("there is no route %.20s %.200s", request->method, request->path);
	return http_refuse(known ? 405 : 404, message);
}
