/*
 * What we can learn of Docker's ports. It tells the runtime nothing of them, and its API answers
 * for a container only once that has started. But for each port it runs a docker-proxy, whose flags
 * have been the same since Docker 1.
 */
#include "docker.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <sched.h>
#include <sys/un.h>

#include "system.h"

/* Until Docker 27, this called RootlessKit and ran docker-proxy. Now dockerd does both. */
#define OLD_PROXY "rootlesskit-docker-proxy"

bool docker_has_gateway(pid_t pid)
{
	g_autofree char *routes = process_read(pid, "net/route");

	return g_regex_match_simple("^\\S+\t00000000\t", routes, G_REGEX_MULTILINE | G_REGEX_RAW,
				    0);
}

/* This runs in a thread of its own, since there may be no way back from the namespace. */
static void *list_addresses(void *path)
{
	g_autoptr(GStrvBuilder) addresses = g_strv_builder_new();
	auto_fd network = open(path, O_RDONLY | O_CLOEXEC);
	struct ifaddrs *all;
	char ip[NI_MAXHOST];

	if (setns(network, CLONE_NEWNET) < 0 || getifaddrs(&all) < 0)
		return g_strv_builder_end(addresses);
	for (const struct ifaddrs *one = all; one; one = one->ifa_next)
		if (one->ifa_addr && getnameinfo(one->ifa_addr, sizeof(struct sockaddr_in6), ip,
						 sizeof(ip), NULL, 0, NI_NUMERICHOST) == 0)
			g_strv_builder_add(addresses, ip);
	freeifaddrs(all);
	return g_strv_builder_end(addresses);
}

/* Another Docker on this machine gives out the same addresses. */
static bool is_our_dockers(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/user", pid);

	return system_inode(path) == system_inode("/proc/self/ns/user");
}

static int to_number(const char *text)
{
	return (int)strtol(text, NULL, 10);
}

GArray *docker_list_mappings(pid_t pid)
{
	g_autofree char *network = g_strdup_printf("/proc/%d/ns/net", pid);
	g_auto(GStrv) addresses = g_thread_join(g_thread_new(NULL, list_addresses, network));
	g_autoptr(GArray) proxies = system_list_commands("docker-proxy");
	GArray *mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));

	for (guint i = 0; i < proxies->len; i++) {
		const struct command *proxy = &g_array_index(proxies, struct command, i);
		struct mapping mapping = {
			.host = to_number(system_find_flag(proxy->words, "-host-port")),
			.container = to_number(system_find_flag(proxy->words, "-container-port")),
			.proxy = proxy->pid,
		};

		if (g_str_has_suffix(*proxy->words, OLD_PROXY) ||
		    !g_str_equal(system_find_flag(proxy->words, "-proto"), "tcp") ||
		    !g_strv_contains((const char *const *)addresses,
				     system_find_flag(proxy->words, "-container-ip")) ||
		    !is_our_dockers(proxy->pid))
			continue;
		g_strlcpy(mapping.ip, system_find_flag(proxy->words, "-host-ip"),
			  sizeof(mapping.ip));
		g_array_append_val(mappings, mapping);
	}
	return mappings;
}

static JsonObject *read_file(const struct spec *spec, const char *name)
{
	g_autofree char *folder = spec_get_mount_folder(spec, "/etc/hostname"), *text = NULL;
	g_autofree char *path = folder ? g_build_filename(folder, name, NULL) : NULL;

	return path && g_file_get_contents(path, &text, NULL, NULL) ?
		       json_read_object(text, strlen(text), NULL) :
		       NULL;
}

static JsonObject *read_settings(const struct spec *spec)
{
	return read_file(spec, "hostconfig.json");
}

char *docker_find_name(const struct spec *spec)
{
	g_autoptr(JsonObject) container = read_file(spec, "config.v2.json");
	const char *name = json_get_text(container, "Name");

	return *name == '/' ? g_strdup(name + 1) : NULL;
}

bool docker_has_no_ports(const struct spec *spec)
{
	g_autoptr(JsonObject) settings = read_settings(spec);
	JsonObject *ports = json_find_object(settings, PATH("PortBindings"));

	return settings && !json_get_flag(settings, "PublishAllPorts") &&
	       !(ports && json_object_get_size(ports));
}

bool docker_was_given_profile(const struct spec *spec)
{
	g_autoptr(JsonObject) settings = read_settings(spec);
	JsonArray *options = json_get_list(settings, "SecurityOpt", G_TYPE_STRING);

	for (guint i = 0; i < json_list_length(options); i++)
		if (g_str_has_prefix(json_array_get_string_element(options, i), "seccomp"))
			return true;
	return false;
}

void docker_add_requested(GArray *mappings, const struct spec *spec)
{
	g_autoptr(JsonObject) settings = read_settings(spec);
	JsonObject *all = json_find_object(settings, PATH("PortBindings"));
	g_autoptr(GList) names = all ? json_object_get_members(all) : NULL;

	for (const GList *name = names; name; name = name->next) {
		JsonArray *list = json_get_list(all, name->data, JSON_TYPE_OBJECT);

		for (guint i = 0; i < json_list_length(list); i++) {
			JsonObject *one = json_array_get_object_element(list, i);
			struct mapping mapping = { .host = to_number(
							   json_get_text(one, "HostPort")),
						   .container = to_number(name->data) };

			if (mapping.host && g_str_has_suffix(name->data, "/tcp"))
				g_array_append_val(mappings, mapping);
		}
	}
}

/* Only the sending half is shut. So a request that has left is answered, and Go retries others. */
static void hang_up(pid_t pid, const char *socket)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/fd", pid);
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
	const char *name;

	while (folder && (name = g_dir_read_name(folder))) {
		auto_fd fd = process_fetch_fd(pid, to_number(name));
		struct sockaddr_un peer = { 0 };

		if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) - 1 }) ==
			    0 &&
		    peer.sun_family == AF_UNIX && g_str_equal(peer.sun_path, socket))
			shutdown(fd, SHUT_WR);
	}
}

void docker_hang_up(const char *socket)
{
	for (const char *const *name = PATH("dockerd", OLD_PROXY); *name; name++) {
		g_autoptr(GArray) clients = system_list_commands(*name);

		for (guint i = 0; i < clients->len; i++)
			if (is_our_dockers(g_array_index(clients, struct command, i).pid))
				hang_up(g_array_index(clients, struct command, i).pid, socket);
	}
}
