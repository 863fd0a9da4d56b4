/* Tries a profile on libseccomp, which refuses some rules only when it meets them together. */
#include "compile.h"

#include <fcntl.h>
#include <seccomp.h>
#include <unistd.h>

#include "rule.h"

typedef void filter_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(filter_t, seccomp_release)

static uint32_t read_action(JsonObject *object, const char *member, const char *errno_member)
{
	const char *name = json_object_get_string_member(object, member) + strlen("SCMP_ACT_");
	uint32_t number = json_find(object, PATH(errno_member), G_TYPE_INT64) ?
				  (uint32_t)json_get_number(object, errno_member) :
				  EPERM;
	const struct {
		const char *name;
		uint32_t action;
	} actions[] = {
		{ "ALLOW", SCMP_ACT_ALLOW },
		{ "LOG", SCMP_ACT_LOG },
		{ "NOTIFY", SCMP_ACT_NOTIFY },
		{ "TRAP", SCMP_ACT_TRAP },
		{ "ERRNO", SCMP_ACT_ERRNO(number) },
		{ "TRACE", SCMP_ACT_TRACE(number) },
		{ "KILL_PROCESS", SCMP_ACT_KILL_PROCESS },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
		if (g_str_equal(actions[i].name, name))
			return actions[i].action;
	return SCMP_ACT_KILL_THREAD;
}

static bool add_architecture(filter_t *filter, const char *name, GError **error)
{
	g_autofree char *lower = g_ascii_strdown(name, -1);
	uint32_t token = g_str_has_prefix(lower, "scmp_arch_") ?
				 seccomp_arch_resolve_name(lower + strlen("scmp_arch_")) :
				 0;
	int result = token ? seccomp_arch_add(filter, token) : -EINVAL;

	return result == 0 || result == -EEXIST ||
	       fail(error, "libseccomp refuses the architecture %s", name);
}

static int add_term(filter_t *filter, uint32_t action, int syscall, const struct term *term)
{
	static const enum scmp_compare operators[COMPARISONS] = {
		[EQ] = SCMP_CMP_EQ,
		[NE] = SCMP_CMP_NE,
		[LT] = SCMP_CMP_LT,
		[GE] = SCMP_CMP_GE,
		[LE] = SCMP_CMP_LE,
		[GT] = SCMP_CMP_GT,
		[MASKED_EQ] = SCMP_CMP_MASKED_EQ,
	};
	struct scmp_arg_cmp conditions[ARGUMENTS];
	unsigned int count = 0;

	for (unsigned int i = 0; i < ARGUMENTS; i++) {
		const struct condition *one = &term->arguments[i];
		bool masked = one->comparison == MASKED_EQ;

		if (one->comparison != ANY)
			conditions[count++] =
				(struct scmp_arg_cmp){ i, operators[one->comparison],
						       masked ? one->mask : one->value,
						       masked ? one->value : 0 };
	}
	return seccomp_rule_add_array(filter, action, syscall, count, conditions);
}

/* Runtimes pass over a call that libseccomp does not know, and a rule that repeats the default. */
static bool add_rule(filter_t *filter, JsonObject *rule, uint32_t by_default, GError **error)
{
	JsonArray *names = json_object_get_array_member(rule, "names");
	uint32_t action = read_action(rule, "action", "errnoRet");
	g_autoptr(GArray) set = rule_get_set(rule);

	for (guint i = 0; action != by_default && i < json_array_get_length(names); i++) {
		const char *name = json_array_get_string_element(names, i);
		int syscall = seccomp_syscall_resolve_name(name);

		for (guint k = 0; syscall != __NR_SCMP_ERROR && k < set->len; k++) {
			int result = add_term(filter, action, syscall,
					      &g_array_index(set, struct term, k));

			if (result < 0)
				return fail(error, "libseccomp refuses a rule for %s: %s", name,
					    g_strerror(-result));
		}
	}
	return true;
}

bool compile_profile(JsonObject *profile, GError **error)
{
	JsonArray *architectures = json_get_list(profile, "architectures", G_TYPE_STRING);
	uint32_t by_default = read_action(profile, "defaultAction", "defaultErrnoRet");
	g_autoptr(filter_t) filter = seccomp_init(by_default);
	JsonArray *rules = profile_get_rules(profile);
	int nowhere, result;

	if (!filter)
		return fail(error, "libseccomp refuses its \"defaultAction\"");
	for (guint i = 0; i < json_list_length(architectures); i++)
		if (!add_architecture(filter, json_array_get_string_element(architectures, i),
				      error))
			return false;
	for (guint i = 0; i < json_array_get_length(rules); i++)
		if (!add_rule(filter, json_array_get_object_element(rules, i), by_default, error))
			return false;
	nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (nowhere < 0)
		return fail(error, "cannot open /dev/null: %s", g_strerror(errno));
	result = seccomp_export_bpf(filter, nowhere);
	close(nowhere);
	return result == 0 || fail(error, "libseccomp cannot compile it: %s", g_strerror(-result));
}
