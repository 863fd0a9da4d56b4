/* b4nsctl doctor: checks all that switching needs, and says how to fix what is missing. */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cli.h"
#include "ctl.h"
#include "launch.h"
#include "running.h"
#include "runtime.h"
#include "setup.h"
#include "system.h"
#include "trial.h"

static unsigned int failures;

/* With a fix, something that is ok could be better. */
G_GNUC_PRINTF(3, 4)
static bool tell(bool ok, const char *fix, const char *format, ...)
{
	g_autofree char *finding = NULL, *printable = NULL;
	va_list arguments;

	va_start(arguments, format);
	finding = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	printable = cli_printable(finding);
	failures += !ok;
	printf("%-5s %s\n", ok ? "ok" : "FAIL", printable);
	if (fix)
		printf("      %s: %s\n", ok ? "note" : "fix", fix);
	fflush(stdout);
	return ok;
}

static bool check_kernel(void)
{
	const char *missing = b4ns_missing_feature(), *obstacle = runtime_find_obstacle();
	struct utsname system = { .release = "" };

	uname(&system);
	if (missing)
		return tell(false, "use Linux 5.14 or later, outside any sandbox that refuses this",
			    "kernel: Linux %s lacks %s", system.release, missing);
	if (obstacle)
		return tell(false,
			    "change that if you can; until then containers take the slow path",
			    "kernel: %s", obstacle);
	return tell(true,
		    strverscmp(system.release, "6.6") < 0 ?
			    "connections start faster from Linux 6.6 on" :
			    NULL,
		    "kernel: Linux %s", system.release);
}

static const char *advise_on_namespaces(void)
{
	static const struct {
		const char *file, *bad, *fix;
	} switches[] = {
		{ "/proc/sys/user/max_user_namespaces", "0\n",
		  "sudo sysctl user.max_user_namespaces=15000" },
		{ "/proc/sys/user/max_net_namespaces", "0\n",
		  "sudo sysctl user.max_net_namespaces=15000" },
		{ "/proc/sys/kernel/unprivileged_userns_clone", "0\n",
		  "sudo sysctl kernel.unprivileged_userns_clone=1" },
		{ "/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n",
		  "give b4nsctl and b4ns-run an AppArmor profile that allows 'userns'" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(switches); i++) {
		g_autofree char *value = NULL;

		if (g_file_get_contents(switches[i].file, &value, NULL, NULL) &&
		    g_str_equal(value, switches[i].bad))
			return switches[i].fix;
	}
	return "run outside any chroot, container or sandbox that forbids them";
}

/* In two steps, since AppArmor may allow the first and withhold the capability for the second. */
static bool check_namespaces(void)
{
	pid_t child = fork();
	int error = errno, status;

	if (child == 0)
		_exit(unshare(CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNET) < 0 ? errno : 0);
	if (child > 0 && waitpid(child, &status, 0) == child)
		error = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
	if (!error)
		return tell(true, NULL, "user namespaces: this user can make them");
	return tell(false, advise_on_namespaces(), "user namespaces: cannot make one: %s",
		    g_strerror(error));
}

/* Returns the word after "version" in what the program says, or NULL if it is not installed. */
static char *ask_version(const char *program)
{
	g_autofree char *said = NULL;
	const char *at;

	if (system_run(PATH(program, "--version"), &said, NULL) < 0)
		return NULL;
	at = strstr(said, "version ");
	at = at ? at + strlen("version ") : "";
	return g_strndup(at, strcspn(at, " \n"));
}

/* One that is too old matters only if there is no other. */
static void check_runtimes(void)
{
	static const struct {
		const char *name, *least; /* the first with listenerPath */
	} runtimes[] = { { "crun", "1.0" }, { "runc", "1.1" } };
	g_autoptr(GString) found = g_string_new(NULL);
	bool usable = false;

	for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
		g_autofree char *version = ask_version(runtimes[i].name);
		bool good = version && strverscmp(version, runtimes[i].least) >= 0;

		if (version)
			g_string_append_printf(found, "%s%s %s%s", found->len ? ", " : "",
					       runtimes[i].name, version, good ? "" : " (too old)");
		usable |= good;
	}
	tell(usable, usable ? NULL : "install crun 1.0 or runc 1.1, or later", "runtime: %s",
	     found->len ? found->str : "neither crun nor runc is installed");
}

/* Returns whether there is slirp4netns. */
static bool check_stacks(void)
{
	g_autofree char *slirp = g_find_program_in_path("slirp4netns");
	g_autofree char *pasta = g_find_program_in_path("pasta");

	tell(true, slirp || pasta ? NULL : "install slirp4netns or passt, or use --standalone",
	     "network: %s%s%s", slirp ? "slirp4netns" : "", slirp && pasta ? ", " : "",
	     pasta ? "pasta" : (slirp ? "" : "no user-space stack"));
	return slirp;
}

static void check_daemons(void)
{
	const char *folder = g_getenv("XDG_RUNTIME_DIR");
	g_auto(GStrv) sockets = NULL;
	g_autoptr(GError) mistake = NULL;
	bool seen = false;

	if (!launch_check_config(&mistake))
		tell(false, "correct that line, and send a running daemon SIGHUP", "config: %s",
		     mistake->message);
	if (!folder || access(folder, W_OK) < 0) {
		tell(false, "log in as this user, or export XDG_RUNTIME_DIR=/run/user/$(id -u)",
		     "daemon: XDG_RUNTIME_DIR is %s", folder ? "not writable" : "not set");
		return;
	}
	sockets = ctl_list_sockets();
	for (GStrv socket = sockets; *socket; socket++) {
		g_autoptr(GError) error = NULL;
		g_autoptr(JsonObject) status =
			client_request(*socket, "GET", "/v1/status", NULL, &error);
		const char *version = status ? json_get_text(status, "version") : NULL;

		if (!status && client_found_no_daemon(error))
			continue;
		seen = true;
		if (status)
			tell(true,
			     g_str_equal(version, b4ns_version()) ? NULL : "restart it to upgrade",
			     "daemon: version %s on %s", version, *socket);
		else
			tell(false,
			     "stop what is listening there, and start this daemon as this user",
			     "daemon: %s", error->message);
	}
	if (!seen)
		tell(true, "an engine's hook starts it; otherwise run bypass4netns",
		     "daemon: not running");
}

static void try(const char *engine, bool standalone)
{
	struct trial trial = { engine, standalone, true };
	g_autofree char *problem = trial_run(&trial);
	const char *name = engine ? engine : "b4ns-run";

	/* The daemon's rules may well keep containers from the host's address. */
	if (problem && engine && strstr(problem, g_strerror(EACCES)) &&
	    launch_may_have_rules(NULL)) {
		g_free(problem);
		trial.connects = false;
		problem = trial_run(&trial);
	}
	if (problem)
		tell(false,
		     engine ? "mend that; the daemon's log may say more" :
			      "for the cause, try b4ns-run --debug -- true",
		     "switching: with %s, %s", name, problem);
	else
		tell(true,
		     trial.connects ?
			     NULL :
			     "outbound was not tried, since containers may dial no IPv4 address of the host's",
		     "switching: with %s, %sa published port's client got host sockets", name,
		     trial.connects ? "a blocking connection and " : "");
}

/* Returns whether any engine was tried. */
static bool try_engines(void)
{
	bool tried = false, always;

	for (const char *const *name = PATH("podman", "docker", "nerdctl"); *name; name++) {
		if (!setup_is_done(*name, &always))
			continue;
		if (g_str_equal(*name, "podman") || running_is_up(*name)) {
			try(*name, false);
			tried = true;
		} else {
			tell(true, "start it, and ask again",
			     "switching: %s is not running, so it was not tried", *name);
		}
	}
	return tried;
}

int doctor_main(int argc, char **argv)
{
	g_autofree char *inside = NULL;
	const GOptionEntry entries[] = {
		{ TRIAL_FLAG, 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_STRING, &inside },
		{ 0 },
	};
	bool has_kernel, standalone;

	ctl_parse("", "Checks this machine, and switches a real container.", entries, 0, 0, &argc,
		  &argv);
	if (inside)
		return trial_run_inside(inside);
	has_kernel = check_kernel();
	check_runtimes();
	/* Under pasta a container has the host's address, and so cannot dial it. */
	standalone = !check_stacks();
	check_daemons();
	setup_check_engines(tell);
	/* An engine may be allowed user namespaces where we are not. */
	if (has_kernel && try_engines())
		return failures ? EXIT_FAILURE : 0;
	if (check_namespaces() && has_kernel)
		try(NULL, standalone);
	else
		tell(false, "fix the above first", "switching: not tried");
	return failures ? EXIT_FAILURE : 0;
}
