/* Docker has no hooks, so we are a runtime that edits config.json and then becomes the real one. */
#include "docker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/cli.h"
#include "json-edit.h"
#include "reservation.h"
#include "rootlesskit.h"
#include "runtime.h"
#include "system.h"

/* Docker tells the runtime nothing of the network, but has written the container's hosts file. */
static GStrv find_addresses(const struct spec *spec, const char *folder)
{
	const char *hostname = json_find_string(spec->root, PATH("hostname"));
	g_autofree char *path = g_build_filename(folder, "hosts", NULL), *text = NULL;
	g_autoptr(GStrvBuilder) addresses = g_strv_builder_new();
	g_auto(GStrv) lines = NULL;

	g_file_get_contents(path, &text, NULL, NULL);
	lines = g_strsplit(text && hostname ? text : "", "\n", -1);
	for (GStrv line = lines; *line; line++) {
		g_auto(GStrv) words = g_strsplit_set(*line, " \t", -1);

		if (*words && g_strv_contains((const char *const *)words + 1, hostname))
			g_strv_builder_add(addresses, *words);
	}
	return g_strv_builder_end(addresses);
}

static bool has_counterpart(const GArray *forwards, const struct forward *one, const char *ip)
{
	for (guint i = 0; i < forwards->len; i++) {
		const struct forward *other = &g_array_index(forwards, struct forward, i);

		if (other->host == one->host && other->container == one->container &&
		    g_str_equal(other->ip, ip))
			return true;
	}
	return false;
}

/* Docker makes two of a port without an address. We cannot serve [::] alone, without IPv4. */
static bool serve_ports(struct reservation *reservation, const char *folder, GError **error)
{
	g_auto(GStrv) addresses = find_addresses(reservation->spec, folder), ports = NULL;
	g_autoptr(GArray) all = rootlesskit_list((const char *const *)addresses);
	g_autoptr(GArray) ours = g_array_new(FALSE, FALSE, sizeof(struct forward));
	g_autoptr(GStrvBuilder) taken = g_strv_builder_new(), left = g_strv_builder_new();

	for (guint i = 0; i < all->len; i++) {
		const struct forward *one = &g_array_index(all, struct forward, i);
		bool any4 = g_str_equal(one->ip, "0.0.0.0"), any6 = g_str_equal(one->ip, "::");
		bool both = (any4 || any6) && has_counterpart(all, one, any4 ? "::" : "0.0.0.0");
		g_autofree char *text =
			reservation_format_port(both ? "" : one->ip, one->host, one->container, 1);

		if (both || !any6)
			g_array_append_val(ours, *one);
		if (!both || any4)
			g_strv_builder_add(any6 ? left : taken, text);
	}
	ports = g_strv_builder_end(taken);
	reservation->slow_ports = g_strv_builder_end(left);
	reservation_add_ports(reservation, ports, HOST_CLIENTS_GATEWAY);
	return !ours->len || rootlesskit_release(ours, error);
}

static bool edit_bundle(const char *runtime, const char *bundle, const char *id, GError **error)
{
	g_autofree char *folder = NULL;
	g_auto(spec_t) spec = { 0 };
	g_auto(reservation_t) reservation = { &spec, id };
	enum choice choice;

	if (!spec_read_bundle(&spec, bundle, error) || !spec_get_choice(&spec, &choice, error) ||
	    (choice == CHOICE_OPT_OUT && !reservation_check_opt_out(&choice, false, error)))
		return false;
	if (choice == CHOICE_OPT_OUT)
		return true;
	folder = spec_get_mount_folder(&spec, "/etc/hostname");
	if (!reservation_begin(&reservation, choice, false, error))
		return false;
	if (folder && !reservation.leaves_ports &&
	    !g_strcmp0(spec_get_namespace(&spec, "network"), "") &&
	    !serve_ports(&reservation, folder, error))
		return false;
	reservation.killable = runtime_takes_wait_killable(runtime);
	return reservation_finish(&reservation, error) && spec_write_bundle(&spec, bundle, error);
}

/* containerd shows the last error of the runtime's log. */
static void log_failure(const char *path, const char *cause)
{
	g_autofree char *message = g_strconcat("bypass4netns: ", cause, NULL);
	g_autofree char *quoted = json_quote(message);
	auto_fd fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	dprintf(fd, "{\"level\": \"error\", \"msg\": %s}\n", quoted);
}

int docker_run_runtime(char **argv)
{
	const char *bundle = system_find_flag(argv, "--bundle");
	g_autoptr(GError) error = NULL;

	/* Only the commands that make a container have a bundle, and their last word is its id. */
	if (*bundle && !edit_bundle(argv[0], bundle, argv[g_strv_length(argv) - 1], &error)) {
		log_failure(system_find_flag(argv, "--log"), error->message);
		cli_die(EXIT_FAILURE, "%s", error->message);
	}
	execvp(argv[0], argv);
	cli_die(EXIT_FAILURE, "cannot run %s: %s", argv[0], g_strerror(errno));
}
