/*
 * Checks the shape of a profile. Members that we do not know are kept. Engines read keys in any
 * case, so each object's keys are folded first: an "Includes" that we missed would make a
 * conditional rule an unconditional one.
 */
#include "schema.h"

#include "rule.h"

static const char *const refusing_actions[] = {
	"SCMP_ACT_ERRNO",
	"SCMP_ACT_KILL",
	"SCMP_ACT_KILL_PROCESS",
	"SCMP_ACT_KILL_THREAD",
	"SCMP_ACT_TRAP",
	"SCMP_ACT_TRACE",
	NULL,
};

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

static bool check_condition(JsonObject *condition, GError **error)
{
	JsonNode *member;

	if (!json_fold_names(condition, PATH("index", "value", "valueTwo", "op"), error) ||
	    !json_read_member(condition, "index", G_TYPE_INT64, &member, error) ||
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
	       (json_fold_names(json_node_get_object(filter), PATH("arches", "caps", "minKernel"),
				error) &&
		json_read_list(json_node_get_object(filter), "arches", G_TYPE_STRING, &list,
			       error) &&
		json_read_list(json_node_get_object(filter), "caps", G_TYPE_STRING, &list, error) &&
		json_read_member(json_node_get_object(filter), "minKernel", G_TYPE_STRING, &member,
				 error));
}

static bool check_rule(JsonObject *rule, GError **error)
{
	JsonArray *names, *conditions;
	JsonNode *name, *member;

	if (!json_fold_names(rule,
			     PATH("action", "includes", "excludes", "errnoRet", "errno", "name",
				  "names", "args", "comment"),
			     error) ||
	    !check_action(rule, "action", error) || !check_filter(rule, "includes", error) ||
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

		if (!json_fold_names(entry, PATH("architecture", "subArchitectures"), error) ||
		    !json_read_member(entry, "architecture", G_TYPE_STRING, &member, error) ||
		    !json_read_list(entry, "subArchitectures", G_TYPE_STRING, &list, error))
			return false;
	}
	return true;
}

bool schema_check(JsonObject *profile, GError **error)
{
	JsonArray *rules, *list;
	JsonNode *member;

	if (json_object_has_member(profile, "ociVersion"))
		return fail(error, "this is a whole config.json; give its linux.seccomp object");
	if (!json_fold_names(profile,
			     PATH("defaultAction", "defaultErrnoRet", "defaultErrno",
				  "architectures", "archMap", "listenerPath", "listenerMetadata",
				  "flags", "syscalls"),
			     error) ||
	    !check_action(profile, "defaultAction", error) ||
	    !check_architectures(profile, error) ||
	    !json_read_member(profile, "defaultErrnoRet", G_TYPE_INT64, &member, error) ||
	    !json_read_member(profile, "defaultErrno", G_TYPE_STRING, &member, error) ||
	    !json_read_member(profile, "listenerPath", G_TYPE_STRING, &member, error) ||
	    !json_read_member(profile, "listenerMetadata", G_TYPE_STRING, &member, error) ||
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
