/* Seccomp profiles as JSON: reading, checking and writing. Members that we do not know are kept. */
#include "profile.h"

#include <errno.h>

static const char *const refusing_actions[] = {
	"SCMP_ACT_ERRNO",
	"SCMP_ACT_KILL",
	"SCMP_ACT_KILL_PROCESS",
	"SCMP_ACT_KILL_THREAD",
	"SCMP_ACT_TRAP",
	"SCMP_ACT_TRACE",
	NULL,
};

enum effect action_effect(const char *action)
{
	if (g_str_equal(action, "SCMP_ACT_NOTIFY"))
		return NOTIFIES;
	return g_str_equal(action, "SCMP_ACT_ALLOW") || g_str_equal(action, "SCMP_ACT_LOG") ?
		       ALLOWS :
		       REFUSES;
}

static bool check_action(JsonObject *object, const char *name, GError **error)
{
	JsonNode *member;
	const char *action;

	if (!json_read_member(object, name, G_TYPE_STRING, &member, error))
		return false;
	if (!member)
		return fail(error, "\"%s\" is missing", name);
	action = json_node_get_string(member);
	return action_effect(action) != REFUSES || g_strv_contains(refusing_actions, action) ||
	       fail(error, "\"%s\" is the unknown action '%s'", name, action);
}

static enum comparison comparison_of(const char *name)
{
	for (enum comparison comparison = EQ; comparison < COMPARISONS; comparison++)
		if (g_strcmp0(name, comparison_names[comparison]) == 0)
			return comparison;
	return ANY;
}

static bool check_condition(JsonObject *condition, GError **error)
{
	JsonNode *member;

	if (!json_read_member(condition, "index", G_TYPE_INT64, &member, error) ||
	    !json_read_member(condition, "value", G_TYPE_INT64, &member, error) ||
	    !json_read_member(condition, "valueTwo", G_TYPE_INT64, &member, error) ||
	    !json_read_member(condition, "op", G_TYPE_STRING, &member, error))
		return false;
	if (!member || comparison_of(json_node_get_string(member)) == ANY)
		return fail(error, "\"op\" is the unknown comparison '%s'",
			    member ? json_node_get_string(member) : "");
	return (guint64)json_get_number(condition, "index") < ARGUMENTS ||
	       fail(error, "\"index\" %" G_GINT64_FORMAT " is not from 0 to 5",
		    json_get_number(condition, "index"));
}

static bool check_filter(JsonObject *rule, const char *name, GError **error)
{
	JsonNode *filter, *member;
	JsonArray *list;

	if (!json_read_member(rule, name, JSON_TYPE_OBJECT, &filter, error))
		return false;
	return !filter ||
	       (json_read_list(json_node_get_object(filter), "arches", G_TYPE_STRING, &list,
			       error) &&
		json_read_list(json_node_get_object(filter), "caps", G_TYPE_STRING, &list, error) &&
		json_read_member(json_node_get_object(filter), "minKernel", G_TYPE_STRING, &member,
				 error));
}

static bool check_rule(JsonObject *rule, GError **error)
{
	JsonArray *names, *conditions;
	JsonNode *name, *member;

	if (!check_action(rule, "action", error) || !check_filter(rule, "includes", error) ||
	    !check_filter(rule, "excludes", error) ||
	    !json_read_member(rule, "errnoRet", G_TYPE_INT64, &member, error) ||
	    !json_read_member(rule, "errno", G_TYPE_STRING, &member, error) ||
	    !json_read_member(rule, "name", G_TYPE_STRING, &name, error) ||
	    !json_read_list(rule, "names", G_TYPE_STRING, &names, error) ||
	    !json_read_list(rule, "args", JSON_TYPE_OBJECT, &conditions, error))
		return false;
	if (!names && !name)
		return fail(error, "\"names\" is missing");
	if (!names) {
		names = json_array_new();
		json_object_set_array_member(rule, "names", names);
	}
	/* Old Docker profiles name one call in each rule. */
	if (name && *json_node_get_string(name))
		json_array_add_string_element(names, json_node_get_string(name));
	json_object_remove_member(rule, "name");
	for (guint i = 0; i < json_list_length(conditions); i++)
		if (!check_condition(json_array_get_object_element(conditions, i), error))
			return false;
	return true;
}

static bool check_architectures(JsonObject *profile, GError **error)
{
	JsonArray *map, *list;
	JsonNode *member;

	if (!json_read_list(profile, "architectures", G_TYPE_STRING, &list, error) ||
	    !json_read_list(profile, "archMap", JSON_TYPE_OBJECT, &map, error))
		return false;
	for (guint i = 0; i < json_list_length(map); i++) {
		JsonObject *entry = json_array_get_object_element(map, i);

		if (!json_read_member(entry, "architecture", G_TYPE_STRING, &member, error) ||
		    !json_read_list(entry, "subArchitectures", G_TYPE_STRING, &list, error))
			return false;
	}
	return true;
}

static bool check_profile(JsonObject *profile, GError **error)
{
	JsonArray *rules, *list;
	JsonNode *member;

	if (json_object_has_member(profile, "ociVersion"))
		return fail(error, "this is a whole config.json; give its linux.seccomp object");
	if (!check_action(profile, "defaultAction", error) ||
	    !check_architectures(profile, error) ||
	    !json_read_member(profile, "defaultErrnoRet", G_TYPE_INT64, &member, error) ||
	    !json_read_member(profile, "defaultErrno", G_TYPE_STRING, &member, error) ||
	    !json_read_member(profile, "listenerPath", G_TYPE_STRING, &member, error) ||
	    !json_read_list(profile, "flags", G_TYPE_STRING, &list, error) ||
	    !json_read_list(profile, "syscalls", JSON_TYPE_OBJECT, &rules, error))
		return false;
	if (!rules)
		json_object_set_array_member(profile, "syscalls", json_array_new());
	for (guint i = 0; i < json_list_length(rules); i++) {
		if (!check_rule(json_array_get_object_element(rules, i), error)) {
			g_prefix_error(error, "rule %u of \"syscalls\": ", i + 1);
			return false;
		}
	}
	return true;
}

/* Windows tools write a byte order mark, and PowerShell's ">" writes UTF-16. */
static char *decode(const char *bytes, size_t *length, GError **error)
{
	size_t mark = *length >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	char *text;

	if (*length < 2 ||
	    (memcmp(bytes, "\xff\xfe", 2) != 0 && memcmp(bytes, "\xfe\xff", 2) != 0)) {
		*length -= mark;
		return g_string_free(g_string_new_len(bytes + mark, (gssize)*length), FALSE);
	}
	text = g_convert(bytes, (gssize)*length, "UTF-8", "UTF-16", NULL, length, NULL);
	if (!text)
		fail(error, "it starts like UTF-16, but is not");
	return text;
}

/* json-glib holds numbers as signed, and newer releases clamp the larger ones. Frees text. */
static char *make_signed(char *text, size_t *length)
{
	GString *out = g_string_sized_new(*length);
	bool in_string = false;

	for (const char *at = text; at < text + *length;) {
		size_t digits = in_string ? 0 : strspn(at, G_CSET_DIGITS);
		size_t size = *at == '\\' && at + 1 < text + *length ? 2 : MAX(digits, 1);
		guint64 value;

		errno = 0;
		value = digits ? g_ascii_strtoull(at, NULL, 10) : 0;
		in_string ^= *at == '"';
		if (value > G_MAXINT64 && errno != ERANGE)
			g_string_append_printf(out, "%" G_GINT64_FORMAT, (gint64)value);
		else
			g_string_append_len(out, at, (gssize)size);
		at += size;
	}
	g_free(text);
	*length = out->len;
	return g_string_free(out, FALSE);
}

JsonObject *profile_parse(const char *bytes, size_t length, GError **error)
{
	char *decoded = decode(bytes, &length, error);
	g_autofree char *text = decoded ? make_signed(decoded, &length) : NULL;
	g_autoptr(JsonObject) profile = text ? json_read_object(text, length, error) : NULL;

	return profile && check_profile(profile, error) ? g_steal_pointer(&profile) : NULL;
}

JsonObject *profile_new_open(void)
{
	static const char text[] =
		"{\"defaultAction\": \"SCMP_ACT_ALLOW\""
#if defined(__x86_64__)
		", \"architectures\": [\"SCMP_ARCH_X86_64\", \"SCMP_ARCH_X86\", \"SCMP_ARCH_X32\"]"
#elif defined(__aarch64__)
		", \"architectures\": [\"SCMP_ARCH_AARCH64\", \"SCMP_ARCH_ARM\"]"
#endif
		"}";

	return profile_parse(text, sizeof(text) - 1, NULL);
}

/* json-glib holds a comparison's 64 unsigned bits as signed, and runtimes refuse a minus. */
char *profile_print(JsonObject *profile)
{
	g_autoptr(JsonNode) root = json_node_init_object(json_node_alloc(), profile);
	g_autofree char *text = json_to_string(root, TRUE);
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	GString *out = g_string_new(NULL);

	for (GStrv line = lines; *line; line++) {
		const char *start = *line + strspn(*line, " ");
		char *rest = *line;

		if (g_str_has_prefix(start, "\"value\" : -") ||
		    g_str_has_prefix(start, "\"valueTwo\" : -")) {
			const char *minus = strchr(start, '-');

			g_string_append_len(out, *line, minus - *line);
			g_string_append_printf(out, "%" G_GUINT64_FORMAT,
					       (guint64)g_ascii_strtoll(minus, &rest, 10));
		}
		g_string_append_printf(out, "%s\n", rest);
	}
	return g_string_free(out, FALSE);
}

JsonArray *profile_get_rules(JsonObject *profile)
{
	return json_object_get_array_member(profile, "syscalls");
}

bool rule_names(JsonObject *rule, const char *syscall)
{
	return json_list_has(json_object_get_array_member(rule, "names"), syscall);
}

GArray *rule_get_set(JsonObject *rule)
{
	g_autoptr(GArray) each = set_new(NULL);
	struct term all = { 0 };
	JsonArray *conditions;
	bool repeats = false;

	conditions = json_get_list(rule, "args", JSON_TYPE_OBJECT);
	for (guint i = 0; i < json_list_length(conditions); i++) {
		JsonObject *object = json_array_get_object_element(conditions, i);
		struct condition condition = {
			comparison_of(json_object_get_string_member(object, "op")),
			.value = (uint64_t)json_get_number(object, "value")
		};
		gint64 index = json_get_number(object, "index");
		struct term one = { 0 };

		if (condition.comparison == MASKED_EQ) {
			condition.mask = condition.value;
			condition.value = (uint64_t)json_get_number(object, "valueTwo");
		}
		repeats |= all.arguments[index].comparison != ANY;
		all.arguments[index] = one.arguments[index] = condition;
		g_array_append_val(each, one);
	}
	/* Given two conditions on one argument, runtimes make a rule of each of the conditions. */
	return repeats ? g_steal_pointer(&each) : set_new(&all);
}

static JsonObject *object_copy(JsonObject *object)
{
	g_autoptr(GList) names = json_object_get_members(object);
	JsonObject *copy = json_object_new();

	for (const GList *item = names; item; item = item->next)
		json_object_set_member(copy, item->data,
				       json_object_dup_member(object, item->data));
	return copy;
}

JsonObject *rule_derive(JsonObject *model, const char *syscall, const struct term *term)
{
	JsonObject *rule = model ? object_copy(model) : json_object_new();
	JsonArray *names = json_array_new(), *conditions = json_array_new();

	json_array_add_string_element(names, syscall);
	json_object_set_array_member(rule, "names", names);
	for (size_t i = 0; i < ARGUMENTS; i++) {
		const struct condition *condition = &term->arguments[i];
		bool masked = condition->comparison == MASKED_EQ;
		JsonObject *object;

		if (condition->comparison == ANY)
			continue;
		object = json_object_new();
		json_object_set_int_member(object, "index", (gint64)i);
		json_object_set_int_member(object, "value",
					   (gint64)(masked ? condition->mask : condition->value));
		json_object_set_int_member(object, "valueTwo",
					   masked ? (gint64)condition->value : 0);
		json_object_set_string_member(object, "op",
					      comparison_names[condition->comparison]);
		json_array_add_object_element(conditions, object);
	}
	json_object_set_array_member(rule, "args", conditions);
	if (term_is_all(term))
		json_object_remove_member(rule, "args");
	return rule;
}
