/*
 * Podman tells only its port forwarder about -p, and tells that nothing of annotations. So we note
 * the ports and become the real forwarder, with all that it was given; the hook, which comes next,
 * takes them away for a container that has opted in. With a user namespace the hook comes first.
 */
#include "forwarder-wrapper.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cli.h"
#include "containers-conf.h"
#include "helpers.h"
#include "json-edit.h"
#include "network.h"
#include "reservation.h"
#include "system.h"

struct sorting {
	GStrvBuilder *ports, *slow_ports, *command;
	JsonArray *rest;
};

static char *find_real(const char *name)
{
	char *path = helpers_find_wrapped(name);

	if (!path)
		cli_die(EXIT_FAILURE, "%s is not installed", name);
	return path;
}

G_NORETURN static void become(const char *program, char **argv, const char *input)
{
	if (!input || dup2(system_file_of(input), STDIN_FILENO) == 0)
		execv(program, argv);
	cli_die(EXIT_FAILURE, "cannot run %s: %s", program, g_strerror(errno));
}

/* Returns whether we can serve it. For us, [::] would mean IPv4 as well. */
static bool sort_port(struct sorting *sorting, const char *ip, gint64 host, gint64 container,
		      gint64 count)
{
	g_autofree char *text = reservation_format_port(ip, host, container, count);
	bool ours = !g_str_equal(ip, "::") && !strchr(ip, '%');

	g_strv_builder_add(ours ? sorting->ports : sorting->slow_ports, text);
	return ours;
}

static struct sorting begin_sorting(const char *program)
{
	struct sorting sorting = { g_strv_builder_new(), g_strv_builder_new(), g_strv_builder_new(),
				   json_array_new() };

	g_strv_builder_add(sorting.command, program);
	return sorting;
}

static void *read_routes(void *path)
{
	auto_fd namespace = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	char *routes = NULL;

	if (!path || setns(namespace, CLONE_NEWNET) == 0)
		g_file_get_contents("/proc/thread-self/net/route", &routes, NULL, NULL);
	return routes;
}

/*
 * The daemon serves no port of a network without a default route, such as an --internal one, but
 * Podman does. A thread looks, since we could not come back from the namespace. NULL means ours.
 */
static bool has_uplink(const char *path)
{
	g_autofree char *routes = g_thread_join(g_thread_new("routes", read_routes, (void *)path));

	return routes && g_regex_match_simple("^\\S+\t0{8}\t", routes, G_REGEX_MULTILINE, 0);
}

static bool hook_comes_next(const char *path)
{
	auto_fd namespace = open(path, O_RDONLY | O_CLOEXEC);
	auto_fd owner = ioctl(namespace, NS_GET_USERNS);
	struct stat status;

	return fstat(owner, &status) == 0 && status.st_ino == system_inode("/proc/self/ns/user");
}

/* Starting a forwarder twice is slow, so we guess from Podman's flags. The hook corrects us. */
static bool seems_switched(const struct network *network)
{
	g_auto(GStrv) words = process_read_words(getppid(), "cmdline");
	g_autofree char *flags = g_strjoinv(" ", words);

	if (!g_file_test(containers_conf_place(PODMAN_CONMON), G_FILE_TEST_EXISTS) ||
	    g_regex_match_simple("--conmon|--module|--privileged|--cap-add|" ANNOTATION "=false",
				 flags, G_REGEX_RAW, 0))
		return false;
	return (containers_conf_is_always() || strstr(flags, "--annotation=" ANNOTATION) ||
		strstr(flags, "--annotation " ANNOTATION) || network_was_shared(network)) &&
	       hook_comes_next(network->path);
}

static struct job job_of(const char *program, char **argv, char *input)
{
	g_autoptr(GStrvBuilder) command = g_strv_builder_new();

	g_strv_builder_add(command, program);
	system_add_words(command, (const char *const *)argv);
	return (struct job){ g_strv_builder_end(command), input };
}

/* Returns if the forwarder is to keep its ports for now. The lock ends with the exec. */
static void note(const char *path, struct sorting *sorting, struct job given, char *input,
		 bool needed)
{
	g_auto(GStrv) ports = g_strv_builder_end(sorting->ports);
	g_auto(GStrv) slow_ports = g_strv_builder_end(sorting->slow_ports);
	g_autofree char *settings = reservation_format_ports(ports);
	g_autoptr(GError) error = NULL;
	int exit_pipe = (int)system_inode("/proc/self/fd/3");
	struct network *network;

	/* pasta has yet to copy our own routes. */
	if (!path || (!*ports && !*slow_ports) || !has_uplink(input ? path : NULL) ||
	    !(network = network_open(path, true)))
		return;
	network->ports = ports;
	network->slow_ports = slow_ports;
	network->given = given;
	network->rest = (struct job){ g_strv_builder_end(sorting->command), input };
	network->pid = getpid();
	network->exit_pipe = given.input ? exit_pipe : 0;
	network->needed = needed;
	network->taken = network->waiting && *ports;
	network->withheld = !network->waiting && *ports && seems_switched(network);
	if (!network_save(network, NULL) || (!network->waiting && !network->withheld))
		return;
	if (network->waiting &&
	    !reservation_publish_network(network->waiting, network->waiting_pid,
					 network->waiting_pid, settings, slow_ports, &error)) {
		/* Of rootlessport, Podman shows only stdout. */
		fprintf(input ? stdout : stderr, "bypass4netns: %s\n", error->message);
		fflush(stdout);
		_exit(EXIT_FAILURE);
	}
	become(network->rest.command[0], network->rest.command + 1, input);
}

static void sort_mapping(struct sorting *sorting, JsonObject *mapping)
{
	g_auto(GStrv) protocols = g_strsplit(json_get_text(mapping, "protocol"), ",", -1);
	g_autoptr(GString) others = g_string_new(NULL);

	for (GStrv one = protocols; *one; one++)
		if (!g_str_equal(*one, "tcp") ||
		    !sort_port(sorting, json_get_text(mapping, "host_ip"),
			       json_get_number(mapping, "host_port"),
			       json_get_number(mapping, "container_port"),
			       json_object_get_int_member_with_default(mapping, "range", 1)))
			g_string_append_printf(others, ",%s", *one);
	if (!others->len)
		return;
	json_object_set_string_member(mapping, "protocol", others->str + 1);
	json_array_add_object_element(sorting->rest, json_object_ref(mapping));
}

void forwarder_wrap_rootlessport(char **argv)
{
	char *program = find_real("rootlessport"), *rest;
	struct sorting sorting = begin_sorting(program);
	struct spec given = { 0 };
	JsonArray *mappings;

	if (!spec_read(&given, STDIN_FILENO, NULL) ||
	    !json_read_list(given.root, "Mappings", JSON_TYPE_OBJECT, &mappings, NULL) || !mappings)
		become(program, argv, given.text->str);
	for (guint i = 0; i < json_array_get_length(mappings); i++)
		sort_mapping(&sorting, json_array_get_object_element(mappings, i));
	json_object_set_array_member(given.root, "Mappings", sorting.rest);
	rest = json_print_object(given.root, false);
	g_strv_builder_add(sorting.command, argv[0]);
	/* On a bridge, "podman network connect" fails unless the forwarder answers. */
	note(json_find_string(given.root, PATH("NetNSPath")), &sorting,
	     job_of(program, argv, given.text->str), rest,
	     json_array_get_length(sorting.rest) ||
		     json_object_get_boolean_member_with_default(given.root, "RootlessCNI", true));
	become(program, argv, given.text->str);
}

/* Only what Podman makes of -p: [IP/]FIRST-LAST:FIRST-LAST. */
static bool sort_range(struct sorting *sorting, const char *range)
{
	g_auto(GStrv) parts = g_regex_split_simple(
		"^(?:([^/]*)/)?(\\d{1,5})-(\\d{1,5}):(\\d{1,5})-\\d{1,5}$", range, 0, 0);
	gint64 numbers[3];

	if (g_strv_length(parts) < 5)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		numbers[i] = g_ascii_strtoll(parts[i + 2], NULL, 10);
	return sort_port(sorting, parts[1], numbers[0], numbers[2], numbers[1] - numbers[0] + 1);
}

void forwarder_wrap_pasta(char *real, char **argv)
{
	char *program = real && g_path_is_absolute(real) ? real : find_real("pasta");
	struct sorting sorting = begin_sorting(program);
	const char *path = NULL;
	bool has_ports = false;

	argv[0] = program;
	g_strv_builder_add(sorting.command, program);
	for (char **word = argv + 1; *word; word++) {
		if (g_str_equal(*word, "-t") && word[1] && sort_range(&sorting, word[1])) {
			word++;
			continue;
		}
		has_ports |=
			g_str_has_prefix(*word, "-t") || g_str_has_prefix(*word, "--tcp-ports");
		if (g_str_equal(*word, "--netns"))
			path = word[1];
		g_strv_builder_add(sorting.command, *word);
	}
	/* Without -t, pasta would publish whatever listens. */
	if (!has_ports) {
		g_strv_builder_add(sorting.command, "-t");
		g_strv_builder_add(sorting.command, "none");
	}
	note(path, &sorting, job_of(program, argv, NULL), NULL, true);
	become(program, argv, NULL);
}
