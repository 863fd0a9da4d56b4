/*
 * What our wrappers know about OCI runtimes.
 *
 * Without SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, a signal can cancel a call that the daemon is
 * working on. A runtime that does not know the flag refuses to start the container, so we ask.
 */
#include "runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache.h"
#include "common/cli.h"
#include "json-edit.h"
#include "system.h"

#define WAIT_KILLABLE "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

/* The kernel checks the flags before it finds that there is no filter. */
static bool kernel_takes_flag(void)
{
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
		       SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
		       NULL) < 0 &&
	       errno == EFAULT;
}

static char *ask(const char *program, const char *word)
{
	char *output = NULL;

	system_run(PATH(program, word), &output, NULL);
	return output ? output : g_strdup("");
}

/* crun does not list the flag among its features, and 1.8 has no such command. */
static bool is_recent_crun(const char *program)
{
	g_autofree char *output = ask(program, "--version");

	return g_regex_match_simple("^crun version [0-9]", output, 0, 0) &&
	       strverscmp(output, "crun version 1.8") >= 0;
}

static bool lists_flag(const char *program)
{
	g_autofree char *output = ask(program, "features");
	g_autoptr(JsonObject) features = json_read_object(output, strlen(output), NULL);
	JsonObject *seccomp = json_find_object(features, PATH("linux", "seccomp"));

	return json_list_has(json_get_list(seccomp, "supportedFlags", G_TYPE_STRING),
			     WAIT_KILLABLE);
}

bool runtime_takes_wait_killable(const char *program)
{
	g_autofree char *name = g_path_get_basename(program);
	g_autofree char *known = cache_get(program, WAIT_KILLABLE);
	bool takes;

	if (!kernel_takes_flag())
		return false;
	if (known)
		return g_str_equal(known, "yes");
	takes = lists_flag(program) || (!strstr(name, "runc") && is_recent_crun(program));
	cache_put(program, WAIT_KILLABLE, takes ? "yes" : "no");
	return takes;
}

/* A process can be under only one seccomp listener, and a runtime that asks for a second fails. */
static bool can_have_listener(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	pid_t child = prctl(PR_GET_SECCOMP) ? fork() : -1;
	int status = 0;

	if (child == 0)
		_exit(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
		      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			      SECCOMP_FILTER_FLAG_NEW_LISTENER,
			      &(struct sock_fprog){ 1, &allow }) < 0);
	return child < 0 || waitpid(child, &status, 0) != child || status == 0;
}

const char *runtime_find_obstacle(void)
{
	g_autofree char *scope = NULL;

	if (!can_have_listener())
		return "the engine is already under a seccomp listener, as in WSL2 with mirrored "
		       "networking, and Linux allows only one";
	if (g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &scope, NULL, NULL) &&
	    *scope == '3')
		return "kernel.yama.ptrace_scope is 3, which lets no process inspect another";
	return NULL;
}

void runtime_refuse(char **argv, const char *cause)
{
	g_autofree char *message = g_strconcat("bypass4netns: ", cause, NULL);
	g_autofree char *quoted = json_quote(message);
	int fd = open(system_find_flag(argv, "--log"), O_WRONLY | O_CREAT | O_APPEND, 0600);

	dprintf(fd, "{\"level\": \"error\", \"msg\": %s}\n", quoted);
	cli_die(EXIT_FAILURE, "%s", cause);
}
