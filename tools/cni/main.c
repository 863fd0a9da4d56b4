/* b4ns-cni: a chained CNI plugin that tells the daemon of a pod's addresses and port mappings. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/client.h"
#include "common/fd.h"

/* The specification's codes, and one of ours. */
enum code {
	CODE_VERSION = 1,
	CODE_UNKNOWN_CONTAINER = 3,
	CODE_ENVIRONMENT = 4,
	CODE_INPUT = 5,
	CODE_DECODE = 6,
	CODE_CONFIG = 7,
	CODE_TRY_AGAIN = 11,
	CODE_REFUSED = 100,
};

enum { LARGEST_CONFIG = 4 * 1024 * 1024 };

static const char *const versions[] = { "0.3.0", "0.3.1", "0.4.0", "1.0.0", NULL };
static const char *version = "1.0.0";

static void print(JsonObject *object)
{
	g_autofree char *text = json_print_object(object, false);

	puts(text);
	fflush(stdout);
}

G_GNUC_PRINTF(2, 3)
static G_NORETURN void die(enum code code, const char *format, ...)
{
	JsonObject *error = json_object_new();
	va_list arguments;

	va_start(arguments, format);
	json_object_set_string_member(error, "cniVersion", version);
	json_object_set_int_member(error, "code", code);
	json_object_set_string_member(error, "msg",
				      g_utf8_make_valid(g_strdup_vprintf(format, arguments), -1));
	va_end(arguments);
	print(error);
	_exit(EXIT_FAILURE);
}

static const char *need_variable(const char *name)
{
	const char *value = g_getenv(name);

	if (!value || !*value)
		die(CODE_ENVIRONMENT, "%s is not set", name);
	return value;
}

/* Runtimes are written in Go, which ignores the case of a key: containerd sends "HostPort". */
static bool fold_names(JsonObject *config, GError **error)
{
	return json_fold_names(
		       config,
		       PATH("cniVersion", "listener", "settings", "prevResult", "runtimeConfig"),
		       error) &&
	       json_fold_names(json_find_object(config, PATH("prevResult")),
			       PATH("interfaces", "ips"), error) &&
	       json_fold_names(json_find_object(config, PATH("runtimeConfig")),
			       PATH("portMappings"), error);
}

/* A list of objects, in which these names may have any case. */
static bool read_objects(JsonObject *holder, const char *name, const char *const *names,
			 JsonArray **list, GError **error)
{
	bool good = json_read_list(holder, name, JSON_TYPE_OBJECT, list, error);

	for (guint i = 0; good && i < json_list_length(*list); i++)
		good = json_fold_names(json_array_get_object_element(*list, i), names, error);
	return good;
}

/* One spelling for each address, for CHECK. What is no address is left for the daemon to refuse. */
static char *spell_address(const char *text)
{
	char *bare = g_strndup(text, strcspn(text, "/")), spelt[INET6_ADDRSTRLEN];
	struct in6_addr address;

	if (inet_pton(AF_INET6, bare, &address) != 1)
		return bare;
	g_free(bare);
	return g_strdup(inet_ntop(AF_INET6, &address, spelt, sizeof(spelt)));
}

static JsonObject *read_config(void)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GError) error = NULL;
	JsonObject *config;

	if (!fd_read_all(STDIN_FILENO, text, LARGEST_CONFIG))
		die(CODE_INPUT, "cannot read the network configuration: %s",
		    errno == EFBIG ? "it is larger than 4 MiB" : g_strerror(errno));
	config = json_read_object(text->str, text->len, &error);
	if (!config || !fold_names(config, &error))
		die(CODE_DECODE, "bad network configuration: %s", error->message);
	if (!g_strv_contains(versions, json_get_text(config, "cniVersion")))
		die(CODE_VERSION, "\"cniVersion\" '%s' is not one from 0.3.0 to 1.0.0",
		    json_get_text(config, "cniVersion"));
	version = json_get_text(config, "cniVersion");
	return config;
}

static JsonObject *get_previous_result(JsonObject *config)
{
	JsonObject *result = json_find_object(config, PATH("prevResult"));

	if (!result)
		die(CODE_CONFIG, "there is no \"prevResult\": list b4ns-cni after the plugin that "
				 "makes the network");
	return result;
}

/* An address of a link that is not in the sandbox is the host's end. */
static bool read_addresses(JsonObject *result, GPtrArray *addresses, GError **error)
{
	JsonArray *links, *ips;

	if (!read_objects(result, "interfaces", PATH("sandbox"), &links, error) ||
	    !read_objects(result, "ips", PATH("address", "interface"), &ips, error))
		return false;
	for (guint i = 0; i < json_list_length(ips); i++) {
		JsonObject *ip = json_array_get_object_element(ips, i);
		const char *address = json_get_text(ip, "address");
		JsonNode *member;
		gint64 link;

		if (!json_read_member(ip, "interface", G_TYPE_INT64, &member, error))
			return false;
		link = member ? json_node_get_int(member) : -1;
		if (link < 0 || link >= json_list_length(links) ||
		    *json_get_text(json_array_get_object_element(links, (guint)link), "sandbox"))
			g_ptr_array_add(addresses, spell_address(address));
	}
	return true;
}

static bool read_ports(JsonObject *config, GPtrArray *ports, GError **error)
{
	JsonArray *mappings = NULL;
	JsonNode *runtime;

	if (!json_read_member(config, "runtimeConfig", JSON_TYPE_OBJECT, &runtime, error) ||
	    (runtime && !read_objects(json_node_get_object(runtime), "portMappings",
				      PATH("hostIP", "hostPort", "containerPort", "protocol"),
				      &mappings, error)))
		return false;
	for (guint i = 0; i < json_list_length(mappings); i++) {
		JsonObject *mapping = json_array_get_object_element(mappings, i);
		g_autofree char *address = NULL, *lower = NULL;
		const char *ip, *protocol;
		gint64 outer, inner;

		if (!json_read_string(mapping, "hostIP", &ip, error) ||
		    !json_read_string(mapping, "protocol", &protocol, error) ||
		    !json_read_number(mapping, "hostPort", UINT16_MAX, &outer, error) ||
		    !json_read_number(mapping, "containerPort", UINT16_MAX, &inner, error))
			return false;
		address = spell_address(ip ? ip : "");
		lower = g_ascii_strdown(protocol ? protocol : "", -1);
		if (g_str_equal(lower, "sctp"))
			cli_say(B4NS_LOG_WARNING, "SCTP port %d is left to other plugins",
				(int)outer);
		else if (outer) /* Kubernetes lists a port that is not published with 0. */
			g_ptr_array_add(ports, cli_format_port(address, outer, inner, lower));
	}
	return true;
}

struct pod {
	JsonObject *config;
	char *socket, *path;
	GPtrArray *addresses, *ports;
	const char *settings;
};

static void read_pod(struct pod *pod)
{
	g_autoptr(GError) error = NULL;

	if (!read_addresses(get_previous_result(pod->config), pod->addresses, &error) ||
	    !read_ports(pod->config, pod->ports, &error) ||
	    !json_read_string(pod->config, "settings", &pod->settings, &error))
		die(CODE_CONFIG, "bad network configuration: %s", error->message);
}

static JsonObject *ask(const struct pod *pod, const char *method, JsonObject *body)
{
	g_autoptr(GError) error = NULL;
	JsonObject *answer = client_request(pod->socket, method, pod->path, body, &error);

	/* A pod that the daemon cannot know is as good as deleted. */
	if (answer || (g_str_equal(method, "DELETE") && client_found_no_daemon(error)))
		return answer;
	if (error->code < 0)
		die(CODE_TRY_AGAIN, "%s", error->message);
	if (error->code == 404)
		die(CODE_UNKNOWN_CONTAINER, "%s", error->message);
	die(error->code == 400 ? CODE_CONFIG : CODE_REFUSED, "%s", error->message);
}

/* The path may mean nothing where the daemon runs, so it learns the namespace from our process. */
static gint64 enter_network(void)
{
	const char *path = need_variable("CNI_NETNS");
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || setns(fd, CLONE_NEWNET) < 0)
		die(CODE_ENVIRONMENT, "cannot enter CNI_NETNS %s: %s", path, g_strerror(errno));
	close(fd);
	return (gint64)status.st_ino;
}

static void append_all(GString *metadata, const char *key, const GPtrArray *values)
{
	for (guint i = 0; i < values->len; i++) {
		g_autofree char *quoted = g_shell_quote(values->pdata[i]);

		g_string_append_printf(metadata, "%s=%s ", key, quoted);
	}
}

static void add(struct pod *pod)
{
	g_autoptr(JsonObject) body = json_object_new();
	g_autoptr(GString) metadata = g_string_new(NULL);

	read_pod(pod);
	append_all(metadata, "address", pod->addresses);
	append_all(metadata, "publish", pod->ports);
	/* Last, or a comment in them would swallow the rest. */
	g_string_append(metadata, pod->settings ? pod->settings : "");
	json_object_set_string_member(body, "metadata", metadata->str);
	json_object_set_int_member(body, "netns", enter_network());
	json_object_set_int_member(body, "pid", 0);
	json_object_unref(ask(pod, "PUT", body));
	print(get_previous_result(pod->config));
}

static void check_all(JsonObject *known, const char *key, const GPtrArray *values)
{
	JsonArray *list = json_get_list(known, key, G_TYPE_STRING);

	for (guint i = 0; i < values->len; i++)
		if (!json_list_has(list, values->pdata[i]))
			die(CODE_REFUSED, "the daemon does not have %s=%s for this pod", key,
			    (const char *)values->pdata[i]);
}

static void check(struct pod *pod)
{
	g_autoptr(JsonObject) known = NULL;

	if (g_str_has_prefix(version, "0.3."))
		die(CODE_VERSION, "CHECK needs a \"cniVersion\" of 0.4.0 or later");
	read_pod(pod);
	known = ask(pod, "GET", NULL);
	check_all(known, "address", pod->addresses);
	check_all(known, "publish", pod->ports);
}

static void withdraw(struct pod *pod)
{
	JsonObject *answer = ask(pod, "DELETE", NULL);

	if (answer)
		json_object_unref(answer);
}

static char *find_socket(JsonObject *config)
{
	g_autoptr(GError) error = NULL;
	const char *named;
	char *socket;

	if (!json_read_string(config, "listener", &named, &error))
		die(CODE_CONFIG, "bad network configuration: %s", error->message);
	socket = named ? g_strdup(named) : cli_socket_of("bypass4netns");
	if (!socket)
		die(CODE_CONFIG, "XDG_RUNTIME_DIR is not set, so give \"listener\"");
	return socket;
}

static void run(void (*command)(struct pod *pod))
{
	g_autoptr(JsonObject) config = read_config();
	/* A pod may be on several networks, each added and deleted by itself. */
	g_autofree char *id = g_strconcat(need_variable("CNI_CONTAINERID"), ".",
					  need_variable("CNI_IFNAME"), NULL);
	g_autofree char *socket = find_socket(config), *path = client_path("pods", id, "");
	g_autoptr(GPtrArray) addresses = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) ports = g_ptr_array_new_with_free_func(g_free);

	command(&(struct pod){ config, socket, path, addresses, ports });
}

int main(int argc, char **argv)
{
	GOptionContext *parser = g_option_context_new(NULL);
	g_autofree char *supported = g_strjoinv("\",\"", (char **)versions);
	const char *command;

	g_set_prgname("b4ns-cni");
	g_option_context_set_summary(parser, "A chained CNI plugin for bypass4netns.");
	g_option_context_set_description(parser, "See bypass4netns-kubernetes(7).");
	cli_parse(parser, &argc, &argv);
	command = need_variable("CNI_COMMAND");
	if (g_str_equal(command, "VERSION"))
		printf("{\"cniVersion\":\"%s\",\"supportedVersions\":[\"%s\"]}\n", version,
		       supported);
	else if (g_str_equal(command, "ADD"))
		run(add);
	else if (g_str_equal(command, "CHECK"))
		run(check);
	else if (g_str_equal(command, "DEL"))
		run(withdraw);
	else
		die(CODE_ENVIRONMENT, "CNI_COMMAND '%s' is not ADD, DEL, CHECK or VERSION",
		    command);
	return 0;
}
