/* From the dialect of Docker and Podman, with archMap, includes and excludes, to plain OCI. */
#include "dialect.h"

#include <string.h>
#include <sys/utsname.h>

#include "rule.h"

/* As the engines name this machine, and as libseccomp does. */
#if defined(__x86_64__)
#define ENGINE_ARCH "amd64"
#define SECCOMP_ARCH "SCMP_ARCH_X86_64"
#elif defined(__i386__)
#define ENGINE_ARCH "x86"
#define SECCOMP_ARCH "SCMP_ARCH_X86"
#elif defined(__aarch64__)
#define ENGINE_ARCH "arm64"
#define SECCOMP_ARCH "SCMP_ARCH_AARCH64"
#elif defined(__arm__)
#define ENGINE_ARCH "arm"
#define SECCOMP_ARCH "SCMP_ARCH_ARM"
#elif defined(__powerpc64__)
#define ENGINE_ARCH "ppc64le"
#define SECCOMP_ARCH "SCMP_ARCH_PPC64LE"
#elif defined(__s390x__)
#define ENGINE_ARCH "s390x"
#define SECCOMP_ARCH "SCMP_ARCH_S390X"
#elif defined(__riscv)
#define ENGINE_ARCH "riscv64"
#define SECCOMP_ARCH "SCMP_ARCH_RISCV64"
#else
#define ENGINE_ARCH "unknown"
#define SECCOMP_ARCH "unknown"
#endif

/* How many of a filter's tests this container meets, and how many it does not. */
struct score {
	guint met, unmet;
};

static void count(struct score *score, bool met)
{
	score->met += met;
	score->unmet += !met;
}

static guint64 kernel_number(const char *version)
{
	char *rest;
	guint64 major = g_ascii_strtoull(version, &rest, 10);

	return major << 32 | (*rest == '.' ? g_ascii_strtoull(rest + 1, NULL, 10) : 0);
}

static struct score score_filter(JsonObject *rule, const char *name,
				 const char *const *capabilities)
{
	struct score score = { 0 };
	JsonObject *filter = json_find_object(rule, PATH(name));
	JsonArray *arches = json_get_list(filter, "arches", G_TYPE_STRING);
	JsonArray *caps = json_get_list(filter, "caps", G_TYPE_STRING);
	const char *kernel = json_find_string(filter, PATH("minKernel"));
	struct utsname system;

	if (json_list_length(arches))
		count(&score, json_list_has(arches, ENGINE_ARCH));
	for (guint i = 0; i < json_list_length(caps); i++)
		count(&score,
		      capabilities && g_strv_contains(capabilities,
						      json_array_get_string_element(caps, i)));
	if (kernel && uname(&system) == 0)
		count(&score, kernel_number(system.release) >= kernel_number(kernel));
	return score;
}

bool rule_is_conditional(JsonObject *rule)
{
	struct score includes = score_filter(rule, "includes", NULL);
	struct score excludes = score_filter(rule, "excludes", NULL);

	return includes.met || includes.unmet || excludes.met || excludes.unmet;
}

/* Podman's dialect may give an errno by name, and that wins over the number. */
static bool resolve_errno(JsonObject *object, const char *by_name, const char *by_number,
			  GError **error)
{
	enum { LAST_ERRNO = 200 };
	const char *name = json_find_string(object, PATH(by_name));
	guint64 number = 0;

	if (name && *name && !g_ascii_string_to_unsigned(name, 10, 0, G_MAXUINT16, &number, NULL)) {
		while (g_strcmp0(strerrorname_np((int)number), name) != 0)
			if (++number > LAST_ERRNO)
				return fail(error, "\"%s\" is the unknown errno '%s'", by_name,
					    name);
	}
	if (name && *name)
		json_object_set_int_member(object, by_number, (gint64)number);
	json_object_remove_member(object, by_name);
	return true;
}

static void resolve_architectures(JsonObject *profile)
{
	JsonArray *map = json_get_list(profile, "archMap", JSON_TYPE_OBJECT);

	for (guint i = 0; i < json_list_length(map); i++) {
		JsonObject *entry = json_array_get_object_element(map, i);
		JsonArray *others = json_get_list(entry, "subArchitectures", G_TYPE_STRING), *list;

		if (!g_str_equal(json_get_text(entry, "architecture"), SECCOMP_ARCH))
			continue;
		list = json_add_list(profile, "architectures");
		json_array_add_string_element(list, SECCOMP_ARCH);
		for (guint k = 0; k < json_list_length(others); k++)
			json_array_add_element(list, json_array_dup_element(others, k));
	}
	json_object_remove_member(profile, "archMap");
}

bool dialect_to_oci(JsonObject *profile, const char *const *capabilities, GError **error)
{
	JsonArray *rules = profile_get_rules(profile);

	resolve_architectures(profile);
	for (guint i = json_array_get_length(rules); i-- > 0;) {
		JsonObject *rule = json_array_get_object_element(rules, i);

		if (score_filter(rule, "includes", capabilities).unmet ||
		    score_filter(rule, "excludes", capabilities).met) {
			json_array_remove_element(rules, i);
			continue;
		}
		json_object_remove_member(rule, "includes");
		json_object_remove_member(rule, "excludes");
		json_object_remove_member(rule, "comment");
		if (!resolve_errno(rule, "errno", "errnoRet", error))
			return false;
	}
	return resolve_errno(profile, "defaultErrno", "defaultErrnoRet", error);
}
