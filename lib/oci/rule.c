/* The rules of a profile, from and to the sets of calls that they match. */
#include "rule.h"

enum effect action_effect(const char *action)
{
	if (g_str_equal(action, "SCMP_ACT_NOTIFY"))
		return NOTIFIES;
	return g_str_equal(action, "SCMP_ACT_ALLOW") || g_str_equal(action, "SCMP_ACT_LOG") ?
		       ALLOWS :
		       REFUSES;
}

JsonArray *profile_get_rules(JsonObject *profile)
{
	return json_object_get_array_member(profile, "syscalls");
}

enum effect rule_effect(JsonObject *rule)
{
	return action_effect(json_object_get_string_member(rule, "action"));
}

bool rule_has_arguments(JsonObject *rule)
{
	return json_list_length(json_get_list(rule, "args", JSON_TYPE_OBJECT)) > 0;
}

static gint64 get_errno(JsonObject *object, const char *name)
{
	return json_find(object, PATH(name), G_TYPE_INT64) ? json_get_number(object, name) : EPERM;
}

bool rule_repeats_default(JsonObject *rule, JsonObject *profile)
{
	return g_str_equal(json_get_text(rule, "action"),
			   json_get_text(profile, "defaultAction")) &&
	       (rule_effect(rule) != REFUSES ||
		get_errno(rule, "errnoRet") == get_errno(profile, "defaultErrnoRet"));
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

JsonObject *rule_derive(JsonObject *model, const char *syscall, const struct term *term)
{
	JsonObject *rule = model ? json_copy_object(model) : json_object_new();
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
