/*
 * Without SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, a signal can cancel a call that the daemon is
 * working on. A runtime that does not know the flag refuses to start the container, so we ask.
 */
#include "runtime.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "splice.h"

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

	g_spawn_sync(NULL, (char **)PATH(program, word), NULL,
		     G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &output, NULL,
		     NULL, NULL);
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
	return kernel_takes_flag() && (is_recent_crun(program) || lists_flag(program));
}

bool runtime_add_wait_killable(const char *program, struct spec *spec)
{
	JsonObject *profile = json_find_object(spec->root, PATH("linux", "seccomp"));
	JsonArray *given = json_get_list(profile, "flags", G_TYPE_STRING);
	g_autoptr(JsonNode) flags = json_node_new(JSON_NODE_ARRAY);
	g_autofree char *text = NULL;

	if (json_list_has(given, WAIT_KILLABLE) || !runtime_takes_wait_killable(program))
		return false;
	/* Runtimes give SPEC_ALLOW to a profile that has no list, and only to such a one. */
	json_node_take_array(flags, given ? json_array_ref(given) :
					    spec_new_list(PATH("SECCOMP_FILTER_FLAG_SPEC_ALLOW")));
	json_array_add_string_element(json_node_get_array(flags), WAIT_KILLABLE);
	text = json_to_string(flags, FALSE);
	splice_set(spec->text, PATH("linux", "seccomp", "flags"), text);
	return true;
}
