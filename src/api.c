/* The control API's routes. bypass4netns(1) describes them. */
#include "api.h"

#include <unistd.h>

#include "common/cli.h"
#include "common/metrics.h"
#include "common/process.h"
#include "nerdctl.h"
#include "registry.h"
#include "settings.h"
#include "status.h"

enum { MOST_ENGINE_PORTS = 1024 };

static bool read_settings(oci_settings *settings, JsonObject *body, GError **error)
{
	g_autoptr(GList) names = NULL;
	JsonNode *annotations;
	const char *text;

	if (!json_read_member(body, "annotations", JSON_TYPE_OBJECT, &annotations, error))
		return false;
	names = annotations ? json_object_get_members(json_node_get_object(annotations)) : NULL;
	for (const GList *name = names; name; name = name->next) {
		if (!json_read_string(json_node_get_object(annotations), name->data, &text, error))
			return false;
		b4ns_oci_settings_add_annotation(settings, name->data, text ? text : "", NULL);
	}
	if (!json_read_string(body, "metadata", &text, error))
		return false;
	b4ns_oci_settings_add_metadata(settings, text ? text : "", NULL);
	return true;
}

/* What a reservation and a pod have in common. */
static struct registration *read_registration(const struct request *request,
					      enum registration_kind kind, oci_settings *settings,
					      GError **error)
{
	g_autoptr(registration_t) registration = NULL;
	JsonObject *body = request->body;
	JsonArray *engine_ports;
	gint64 holder, netns;
	const char *name;

	if (!json_fold_names(body,
			     PATH("id", "name", "pid", "holder", "netns", "enginePorts",
				  "annotations", "metadata"),
			     error) ||
	    !json_read_string(body, "name", &name, error) ||
	    !json_read_number(body, "holder", G_MAXINT, &holder, error) ||
	    !json_read_number(body, "netns", G_MAXINT64, &netns, error) ||
	    !json_read_list(body, "enginePorts", G_TYPE_STRING, &engine_ports, error) ||
	    !read_settings(settings, body, error))
		return NULL;
	if (json_list_length(engine_ports) > MOST_ENGINE_PORTS) {
		fail(error, "\"enginePorts\" has more than 1024 ports or ranges");
		return NULL;
	}
	registration =
		registration_new(request->daemon, kind,
				 request->id ? request->id : json_get_text(body, "id"), error);
	if (!registration)
		return NULL;
	registration_take_details(registration, body);
	registration->process = holder ? process_open((pid_t)holder) : -1;
	/* A reservation has its time limit to fall back on. */
	if (!holder || registration->process >= 0 || kind == REGISTRATION_RESERVATION)
		return g_steal_pointer(&registration);
	fail(error, "the holder, process %d, %s", (pid_t)holder,
	     errno == ESRCH ? "is gone" : "cannot be watched");
	return NULL;
}

static const char *in_force(const struct registration *registration, const char *key)
{
	const char *own = b4ns_oci_settings_get(registration->settings, key);

	return own ? own : settings_get(registration->daemon->settings, key, "false");
}

static bool any_in_force(const struct registration *registration, const char *const *keys)
{
	while (*keys && g_str_equal(in_force(registration, *keys), "false"))
		keys++;
	return *keys;
}

static bool reserve(struct request *request, GError **error)
{
	g_autoptr(oci_settings) settings = b4ns_oci_settings_new();
	g_autoptr(registration_t) made =
		read_registration(request, REGISTRATION_RESERVATION, settings, error);
	JsonObject *answer = request->answer;
	g_autofree char *udp = NULL;

	if (!made || !registry_place(made, settings, NULL, error))
		return false;
	udp = g_ascii_strdown(in_force(made, "udp"), -1);
	json_object_set_string_member(answer, "token", made->key);
	json_object_set_string_member(answer, "udp", udp);
	json_object_set_boolean_member(answer, "standalone",
				       any_in_force(made, PATH("standalone")));
	json_object_set_boolean_member(answer, "ignoreBind",
				       any_in_force(made, PATH("ignore-bind")));
	json_object_set_boolean_member(answer, "tcpTraps", any_in_force(made, PATH("tcp-traps")));
	json_object_set_boolean_member(answer, "redirects", any_in_force(made, PATH("redirect")));
	json_object_set_boolean_member(
		answer, "rules",
		any_in_force(made, PATH("deny", "default-deny", "service", "redirect")));
	json_object_set_boolean_member(answer, "denies",
				       any_in_force(made, PATH("deny", "default-deny")));
	json_object_set_boolean_member(
		answer, "noPorts",
		!any_in_force(made, PATH("publish", "service", "redirect", "host-listeners",
					 "accept-traps", "multinode", "multinode-key-file")));
	return g_steal_pointer(&made);
}

static bool get_pod(struct request *request, GError **error)
{
	const struct registration *pod =
		registry_find(request->daemon, REGISTRATION_POD, request->id);

	if (!pod)
		return fail_with(error, ENOENT, "there is no pod '%s'", request->id);
	status_describe_registration(request->answer, pod);
	return true;
}

static bool put_pod(struct request *request, GError **error)
{
	g_autoptr(oci_settings) settings = b4ns_oci_settings_new();
	g_autoptr(registration_t) pod =
		read_registration(request, REGISTRATION_POD, settings, error);
	struct b4ns_container *container;
	gint64 pid;

	if (!pod || !json_read_number(request->body, "pid", G_MAXINT, &pid, error))
		return false;
	if (json_object_has_member(request->body, "pid")) {
		pid = pid ? pid : request->peer;
		pod->fd = process_open_network((pid_t)pid);
		if (pod->fd < 0)
			return fail(error, "cannot find the network of process %d: %s", (pid_t)pid,
				    g_strerror(errno));
	}
	if (registration_has_process(pod, getpid()))
		return fail(error, "process %d is on the host's network, not in a pod's",
			    (pid_t)pid);
	container = b4ns_oci_find_pod(request->daemon->context, (pid_t)pid);
	if (!container)
		container = registry_find_member(request->daemon, request->id, 0);
	if (!registry_place(pod, settings, container, error))
		return false;
	status_describe_registration(request->answer, g_steal_pointer(&pod));
	return true;
}

static bool delete_pod(struct request *request, G_GNUC_UNUSED GError **error)
{
	registry_end(registry_find(request->daemon, REGISTRATION_POD, request->id));
	return true;
}

/* By the whole id or name of any registration on it, or else by the start of just one's id. */
static struct b4ns_container *find_container(const struct request *request, GError **error)
{
	struct b4ns_container *exact = registry_find_name(request->daemon, request->id),
			      *partial = NULL;
	const struct registration *each;
	bool ambiguous = false;

	for (guint i = 0; (each = registry_get(request->daemon, i)); i++) {
		if (!each->container)
			continue;
		if (g_str_equal(each->id, request->id) ||
		    g_str_equal(json_get_text(each->record, "name"), request->id))
			exact = each->container;
		if (g_str_has_prefix(each->id, request->id)) {
			ambiguous |= partial && partial != each->container;
			partial = each->container;
		}
	}
	if (exact || (partial && !ambiguous))
		return exact ? exact : partial;
	fail_with(error, partial ? EINVAL : ENOENT, "%s container's id begins with '%s'",
		  partial ? "more than one" : "no", request->id);
	return NULL;
}

static bool get_container(struct request *request, GError **error)
{
	struct b4ns_container *container = find_container(request, error);

	if (container)
		status_describe_container(request->answer, request->daemon, container, true);
	return container != NULL;
}

static bool has_port(const struct b4ns_config *config)
{
	struct sockaddr_storage host;
	uint16_t port;

	return b4ns_config_get_port(config, 0, &host, &port) >= 0;
}

static bool change_ports(struct request *request, bool publish, GError **error)
{
	struct b4ns_container *container = find_container(request, error);
	struct b4ns_config *config = container ? b4ns_container_get_config(container) : NULL;
	const char *ports;
	int result;

	if (!config || !json_fold_names(request->body, PATH("ports"), error) ||
	    !json_read_string(request->body, "ports", &ports, error))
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
	cli_say(B4NS_LOG_INFO, "%s: %spublished %s", b4ns_container_get_name(container),
		publish ? "" : "un", ports);
	return true;
}

static bool publish(struct request *request, GError **error)
{
	return change_ports(request, true, error);
}

static bool unpublish(struct request *request, GError **error)
{
	return change_ports(request, false, error);
}

static bool get_status(struct request *request, G_GNUC_UNUSED GError **error)
{
	status_describe_daemon(request->answer, request->daemon);
	return true;
}

static bool exit_when_idle(struct request *request, G_GNUC_UNUSED GError **error)
{
	request->daemon->exits_when_idle = true;
	return true;
}

static bool stay_when_idle(struct request *request, G_GNUC_UNUSED GError **error)
{
	request->daemon->exits_when_idle = false;
	return true;
}

static const struct route {
	const char *method, *path;
	bool (*serve)(struct request *request, GError **error);
	int success;
	int failure; /* 0 to go by the error */
} routes[] = {
	{ "GET", "/v1/status", get_status, 200 },
	{ "PUT", "/v1/exit-when-idle", exit_when_idle, 200 },
	{ "DELETE", "/v1/exit-when-idle", stay_when_idle, 200 },
	{ "GET", "/v1/containers/*", get_container, 200 },
	{ "POST", "/v1/containers/*/publish", publish, 200 },
	{ "POST", "/v1/containers/*/unpublish", unpublish, 200 },
	{ "POST", "/v1/reservations", reserve, 201 },
	{ "PUT", "/v1/pods/*", put_pod, 200 },
	{ "GET", "/v1/pods/*", get_pod, 200 },
	{ "DELETE", "/v1/pods/*", delete_pod, 200 },
	{ "GET", "/v1/bypass", nerdctl_list, 200 },
	{ "POST", "/v1/bypass", nerdctl_start, 201, 400 },
	{ "DELETE", "/v1/bypass/*", nerdctl_stop, 200 },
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

static GString *follow(const struct route *route, struct request *request, const char *text,
		       size_t length)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(JsonObject) body =
		length ? json_read_object(text, length, &error) : json_object_new();
	g_autoptr(JsonObject) answer = json_object_new();
	g_autoptr(JsonNode) node = json_node_init_object(json_node_alloc(), answer);

	request->body = body;
	request->answer = answer;
	registry_settle(request->daemon);
	if (!body)
		g_prefix_error(&error, "bad body: ");
	if (!body || !route->serve(request, &error))
		return http_refuse(route->failure ? route->failure : judge(error), error->message);
	if (request->list)
		json_node_take_array(json_node_init(node, JSON_NODE_ARRAY), request->list);
	return http_respond_with(route->success, node);
}

static GString *serve_metrics(struct daemon *daemon)
{
	g_autoptr(JsonObject) status = json_object_new();
	g_autofree char *text = NULL;

	registry_settle(daemon);
	status_describe_daemon(status, daemon);
	text = metrics_print(json_get_list(status, "containers", JSON_TYPE_OBJECT));
	return http_respond_as(200, "text/plain; version=0.0.4; charset=utf-8", g_strchomp(text));
}

GString *api_serve(struct daemon *daemon, const struct http_request *http, const char *body,
		   pid_t peer)
{
	g_autofree char *id = NULL, *message = NULL;
	bool known = false;

	if (g_str_equal(http->method, "GET") && g_str_equal(http->path, "/metrics"))
		return serve_metrics(daemon);

	for (const struct route *route = routes; route < routes + G_N_ELEMENTS(routes); route++) {
		if (!match(route->path, http->path, &id))
			continue;
		if (g_str_equal(route->method, http->method))
			return follow(route, &(struct request){ daemon, id, .peer = peer }, body,
				      http->body_length);
		known = true;
	}
	message = g_strdup_printf("there is no route %s %s", http->method, http->path);
	return http_refuse(known ? 405 : 404, message);
}
