/* The public profile object: from and to text, alone or inside a config.json, and its flags. */
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bypass4netns-oci.h"
#include "compile.h"
#include "dialect.h"
#include "error.h"
#include "json-edit.h"
#include "merge.h"
#include "schema.h"
#include "text.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

#define KILLABLE "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"

/*
 * runc 1.1 refuses a profile with any flag, and a profile is often made before its runtime is
 * known. crun reads keys with their case. runc, like all that is written in Go, reads them in any
 * case and takes the last. So "flags" is for crun, and this key after it holds the flags for runc.
 */
#define FLAGS_FOR_GO "Flags"

struct b4ns_oci_profile {
	JsonObject *root;
	enum b4ns_oci_killable killable;
};

static const char allow_all[] =
	"{\"defaultAction\": \"SCMP_ACT_ALLOW\""
#if defined(__x86_64__)
	", \"architectures\": [\"SCMP_ARCH_X86_64\", \"SCMP_ARCH_X86\", \"SCMP_ARCH_X32\"]"
#elif defined(__aarch64__)
	", \"architectures\": [\"SCMP_ARCH_AARCH64\", \"SCMP_ARCH_ARM\"]"
#endif
	"}";

/* Undoes add_killable() in a profile that we have printed before. */
static void restore_flags(JsonObject *root)
{
	JsonNode *original = json_object_get_member(root, FLAGS_FOR_GO);

	if (!original || !json_list_has(json_get_list(root, "flags", G_TYPE_STRING), KILLABLE))
		return;
	if (JSON_NODE_HOLDS_NULL(original))
		json_object_remove_member(root, "flags");
	else
		json_object_set_member(root, "flags", json_node_copy(original));
	json_object_remove_member(root, FLAGS_FOR_GO);
}

int b4ns_oci_profile_new(const char *text, size_t length, struct b4ns_oci_profile **profile,
			 char **error)
{
	size_t mark = text ? text_measure_bom(text, length) : 0;
	g_autoptr(GError) failure = NULL;
	g_autoptr(JsonObject) root =
		text ? json_read_object(text + mark, length - mark, &failure) :
		       json_read_object(allow_all, strlen(allow_all), &failure);

	if (root)
		restore_flags(root);
	if (!root || !schema_check(root, &failure))
		return error_export(failure, error);
	*profile = g_new0(struct b4ns_oci_profile, 1);
	(*profile)->root = g_steal_pointer(&root);
	return 0;
}

/* crun and runc would take different objects for this one, and one of them would lack our traps. */
static bool check_unambiguous(const GString *text, JsonObject *holder, const char *const *path,
			      const char *name, GError **error)
{
	g_autoptr(GList) names = holder ? json_object_get_members(holder) : NULL;
	g_autoptr(GString) rest = g_string_new(text->str);
	g_autofree char *second = NULL;
	JsonNode *member;

	for (const GList *item = names; item; item = item->next)
		if (json_names_match(item->data, name) && !g_str_equal(item->data, name))
			return fail(error,
				    "crun would ignore \"%s\" and runc would not; write \"%s\"",
				    (const char *)item->data, name);
	json_edit_remove(rest, path);
	second = json_edit_get(rest, path);
	if (second)
		return fail(error, "it has \"%s\" twice", name);
	return !holder || json_read_member(holder, name, JSON_TYPE_OBJECT, &member, error);
}

static GString *read_config(const char *bytes, size_t length, GError **error)
{
	g_autoptr(JsonObject) root = json_read_object(bytes, length, error);
	g_autoptr(GString) text = g_string_new_len(bytes, (gssize)length);

	if (!root || !check_unambiguous(text, root, PATH("linux"), "linux", error) ||
	    !check_unambiguous(text, json_find_object(root, PATH("linux")),
			       PATH("linux", "seccomp"), "seccomp", error))
		return NULL;
	return g_steal_pointer(&text);
}

int b4ns_oci_profile_new_from_config(const char *text, size_t length,
				     struct b4ns_oci_profile **profile, char **error)
{
	g_autoptr(GError) failure = NULL;
	g_autoptr(GString) config = read_config(text, length, &failure);
	g_autofree char *own = config ? json_edit_get(config, PATH("linux", "seccomp")) : NULL;
	bool found = own && *own == '{';
	int result;

	if (!config)
		return error_export(failure, error);
	result = b4ns_oci_profile_new(found ? own : NULL, found ? strlen(own) : 0, profile, error);
	return result < 0 ? result : found;
}

void b4ns_oci_profile_free(struct b4ns_oci_profile *profile)
{
	if (profile)
		json_object_unref(profile->root);
	g_free(profile);
}

int b4ns_oci_profile_resolve(struct b4ns_oci_profile *profile, const char *const *capabilities,
			     char **error)
{
	g_autoptr(GError) failure = NULL;

	dialect_to_oci(profile->root, capabilities, &failure);
	return error_export(failure, error);
}

int b4ns_oci_profile_add_traps(struct b4ns_oci_profile *profile, const char *listener,
			       unsigned int levels, char **error)
{
	g_autoptr(GError) failure = NULL;

	merge_traps(profile->root, listener, levels, &failure);
	return error_export(failure, error);
}

int b4ns_oci_profile_check(const struct b4ns_oci_profile *profile, char **error)
{
	g_autoptr(GError) failure = NULL;

	compile_profile(profile->root, &failure);
	return error_export(failure, error);
}

void b4ns_oci_profile_set_killable(struct b4ns_oci_profile *profile,
				   enum b4ns_oci_killable killable)
{
	profile->killable = killable;
}

const char *b4ns_oci_profile_get_metadata(const struct b4ns_oci_profile *profile)
{
	return json_get_text(profile->root, "listenerMetadata");
}

void b4ns_oci_profile_set_metadata(struct b4ns_oci_profile *profile, const char *metadata)
{
	if (*metadata)
		json_object_set_string_member(profile->root, "listenerMetadata", metadata);
	else
		json_object_remove_member(profile->root, "listenerMetadata");
}

void b4ns_oci_profile_remove_architecture(struct b4ns_oci_profile *profile, const char *name)
{
	json_list_remove(json_get_list(profile->root, "architectures", G_TYPE_STRING), name);
}

/* The kernel checks the flags before it reads the filter. crun does not try again without them. */
static bool kernel_has_killable(void)
{
	unsigned long flags =
		SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, NULL) < 0 && errno == EFAULT;
}

static void add_killable(JsonObject *root, enum b4ns_oci_killable killable)
{
	g_autoptr(JsonNode) before = json_object_dup_member(root, "flags");
	JsonArray *given = json_get_list(root, "flags", G_TYPE_STRING), *flags;

	if (killable == B4NS_OCI_KILLABLE_NEVER || json_list_has(given, KILLABLE) ||
	    (killable == B4NS_OCI_KILLABLE_AUTO && !kernel_has_killable()))
		return;
	flags = json_array_new();
	for (guint i = 0; i < json_list_length(given); i++)
		json_array_add_element(flags, json_array_dup_element(given, i));
	/* That is the runtimes' default, which any list of flags replaces. */
	if (!given)
		json_array_add_string_element(flags, "SECCOMP_FILTER_FLAG_SPEC_ALLOW");
	json_array_add_string_element(flags, KILLABLE);
	json_object_set_array_member(root, "flags", flags);
	if (killable == B4NS_OCI_KILLABLE_AUTO)
		json_object_set_member(root, FLAGS_FOR_GO,
				       before ? g_steal_pointer(&before) :
						json_node_new(JSON_NODE_NULL));
}

static gboolean print_unsigned(const GMatchInfo *match, GString *out, G_GNUC_UNUSED void *data)
{
	g_autofree char *name = g_match_info_fetch(match, 1),
			*number = g_match_info_fetch(match, 2);

	g_string_append_printf(out, "%s%" G_GUINT64_FORMAT, name,
			       (guint64)g_ascii_strtoll(number, NULL, 10));
	return FALSE;
}

/* Arguments are compared with unsigned numbers, which json-glib would print with a minus sign. */
static char *print(const struct b4ns_oci_profile *profile, bool pretty)
{
	g_autoptr(JsonObject) root = json_copy_object(profile->root);
	g_autofree char *text = NULL;
	/* This cannot match inside a string, where each quote has a backslash before it. */
	g_autoptr(GRegex) negative =
		g_regex_new("(\"value(?:Two)?\" ?: ?)(-[0-9]+)", G_REGEX_RAW, 0, NULL);

	add_killable(root, profile->killable);
	text = json_print_object(root, pretty);
	return g_regex_replace_eval(negative, text, -1, 0, 0, print_unsigned, NULL, NULL);
}

char *b4ns_oci_profile_print(const struct b4ns_oci_profile *profile)
{
	g_autofree char *text = print(profile, true);

	return g_strconcat(text, "\n", NULL);
}

int b4ns_oci_profile_print_config(const struct b4ns_oci_profile *profile, const char *text,
				  size_t length, char **result, char **error)
{
	g_autoptr(GError) failure = NULL;
	GString *config = read_config(text, length, &failure);
	/* Indenting takes several times as long, and engines do this at each start. */
	g_autofree char *compact = config ? print(profile, false) : NULL;

	if (!config)
		return error_export(failure, error);
	json_edit_set(config, PATH("linux", "seccomp"), compact);
	*result = g_string_free(config, FALSE);
	return 0;
}
