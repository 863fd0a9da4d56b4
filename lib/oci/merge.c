/*
 * Merges our traps into a profile. A trapped call may be answered with "continue", so a trap is as
 * good as an allow: it only ever takes the place of one. A rule that allows a trapped call is
 * split, where it stands, into the part that we trap and the exact rest. Refusals stay as they are.
 */
#include "merge.h"

#include "bypass4netns.h"
#include "dialect.h"
#include "rule.h"

enum { LAST_SOCKETCALL = 20 };

/* All rows of the library's table for one call. */
struct target {
	const char *syscall;
	int error;
	GArray *terms;
};

static enum effect effect_of(JsonObject *object, const char *member)
{
	return action_effect(json_object_get_string_member(object, member));
}

/* libseccomp miscompiles a minimum beside most other conditions, and to trap more is safe. */
static bool takes_minimum(JsonObject *profile, const char *syscall)
{
	JsonArray *rules = profile_get_rules(profile);
	bool open = effect_of(profile, "defaultAction") == ALLOWS;

	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);
		JsonArray *conditions = json_get_list(rule, "args", JSON_TYPE_OBJECT);

		/* Where the default allows, only the rules that refuse will stay. */
		if (rule_names(rule, syscall) && json_list_length(conditions) &&
		    (!open || effect_of(rule, "action") == REFUSES))
			return false;
	}
	return true;
}

static size_t read_target(size_t row, unsigned int levels, bool with_minimum, struct target *target)
{
	const struct b4ns_trap *trap = b4ns_trap_get(row);

	target->syscall = b4ns_trap_get_syscall(trap);
	target->error = b4ns_trap_get_errno(trap);
	g_array_set_size(target->terms, 0);
	for (; trap && g_str_equal(b4ns_trap_get_syscall(trap), target->syscall);
	     trap = b4ns_trap_get(++row)) {
		struct condition condition = { MASKED_EQ, 0, 0 };
		struct term term = { 0 };
		unsigned int index;

		for (size_t i = 0;
		     b4ns_trap_get_condition(trap, i, &index, &condition.mask, &condition.value);
		     i++)
			term.arguments[index] = condition;
		if (b4ns_trap_get_minimum(trap, &index, &condition.value) && with_minimum)
			term.arguments[index] = (struct condition){ GE, 0, condition.value };
		if (!(b4ns_trap_get_level(trap) & ~levels))
			g_array_append_val(target->terms, term);
	}
	return row;
}

static bool is_target(const char *syscall)
{
	const struct b4ns_trap *trap;

	for (size_t row = 0; (trap = b4ns_trap_get(row)); row++)
		if (g_str_equal(b4ns_trap_get_syscall(trap), syscall))
			return true;
	return false;
}

static bool cannot_combine(const struct target *target, GError **error)
{
	return fail(error,
		    "its conditions on %s cannot be combined exactly with our trap; "
		    "write them with SCMP_CMP_MASKED_EQ and a mask of few bits",
		    target->syscall);
}

static void add_rules(JsonArray *rules, JsonObject *model, const struct target *target,
		      const GArray *set, bool trapped)
{
	for (guint i = 0; i < set->len; i++) {
		JsonObject *rule =
			rule_derive(model, target->syscall, &g_array_index(set, struct term, i));

		if (trapped)
			json_object_set_string_member(rule, "action",
						      target->error ? "SCMP_ACT_ERRNO" :
								      "SCMP_ACT_NOTIFY");
		if (trapped && target->error)
			json_object_set_int_member(rule, "errnoRet", target->error);
		json_array_add_object_element(rules, rule);
	}
}

/* socketcall has few numbers. Listing them keeps its rules like those that libseccomp derives. */
static bool enumerate_socketcalls(GArray *set)
{
	g_autoptr(GArray) listed = set_new(NULL);

	for (uint64_t number = 1; number <= LAST_SOCKETCALL; number++) {
		struct term one = { .arguments[0] = { EQ, 0, number } };
		g_autoptr(GArray) part = g_array_copy(set);

		if (!set_intersect(part, &one))
			return false;
		g_array_append_vals(listed, part->data, part->len);
	}
	g_array_append_vals(g_array_set_size(set, 0), listed->data, listed->len);
	return true;
}

static bool split_rule(JsonArray *rules, JsonObject *rule, const struct target *target,
		       GError **error)
{
	g_autoptr(GArray) rest = rule_get_set(rule);

	if (g_str_equal(target->syscall, "socketcall") && !enumerate_socketcalls(rest))
		return cannot_combine(target, error);
	for (guint i = 0; i < target->terms->len; i++) {
		const struct term *trap = &g_array_index(target->terms, struct term, i);
		g_autoptr(GArray) trapped = g_array_copy(rest);

		if (!set_intersect(trapped, trap) || !set_subtract(rest, trap))
			return cannot_combine(target, error);
		add_rules(rules, rule, target, trapped, true);
	}
	add_rules(rules, rule, target, rest, false);
	return true;
}

static bool subtract_rule(GArray *set, JsonObject *rule)
{
	g_autoptr(GArray) covered = rule_get_set(rule);

	for (guint i = 0; i < covered->len; i++)
		if (!set_subtract(set, &g_array_index(covered, struct term, i)))
			return false;
	return set_compiles_exactly(set);
}

/* Where the default allows, we trap all that no rule refuses. */
static bool trap_the_default(JsonArray *rules, const struct target *target, GError **error)
{
	g_autoptr(GArray) set = g_array_copy(target->terms);

	if (g_str_equal(target->syscall, "socketcall"))
		enumerate_socketcalls(set);
	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);

		if (!rule_names(rule, target->syscall))
			continue;
		if (rule_is_conditional(rule))
			return fail(error,
				    "it allows by default, and refuses %s only for some "
				    "containers; use --format=oci, with --cap",
				    target->syscall);
		if (!subtract_rule(set, rule))
			return cannot_combine(target, error);
	}
	add_rules(rules, NULL, target, set, true);
	return true;
}

/* Returns whether the rule still names any call. */
static bool remove_name(JsonObject *rule, const char *syscall)
{
	JsonArray *names = json_object_get_array_member(rule, "names");

	json_list_remove(names, syscall);
	return json_array_get_length(names) > 0;
}

static bool merge_target(JsonObject *profile, const struct target *target, GError **error)
{
	JsonArray *before = profile_get_rules(profile);
	g_autoptr(JsonArray) after = json_array_new(), rest = json_array_new();
	/*
	 * libseccomp derives socketcall rules from those for the socket calls, and then fails with
	 * EEXIST on a shorter rule that disagrees. In the other order the shorter one wins.
	 */
	JsonArray *others = g_str_equal(target->syscall, "socketcall") ? rest : after;
	bool open = effect_of(profile, "defaultAction") == ALLOWS;

	for (guint i = 0; i < json_array_get_length(before); i++) {
		JsonObject *rule = json_array_get_object_element(before, i);

		if (rule_names(rule, target->syscall) && effect_of(rule, "action") != REFUSES) {
			if (!open && !split_rule(after, rule, target, error))
				return false;
			if (!remove_name(rule, target->syscall))
				continue;
		}
		json_array_add_object_element(others, json_object_ref(rule));
	}
	for (guint i = 0; i < json_array_get_length(rest); i++)
		json_array_add_element(after, json_array_dup_element(rest, i));
	if (open && !trap_the_default(after, target, error))
		return false;
	json_object_set_array_member(profile, "syscalls", g_steal_pointer(&after));
	return true;
}

/* A filter has one listener. Ours would let through what the other one is there to refuse. */
static bool check_no_other_listener(JsonObject *profile, const char *listener, GError **error)
{
	const char *theirs = json_find_string(profile, PATH("listenerPath"));
	JsonArray *rules = profile_get_rules(profile);

	if (theirs && *theirs && g_strcmp0(theirs, listener) != 0)
		return fail(error, "it has the listener %s already, and can have only one", theirs);
	if (effect_of(profile, "defaultAction") == NOTIFIES)
		return fail(error, "its \"defaultAction\" is meant for another listener");
	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);
		JsonArray *names = json_object_get_array_member(rule, "names");

		for (guint k = 0; k < json_array_get_length(names); k++)
			if (effect_of(rule, "action") == NOTIFIES &&
			    !is_target(json_array_get_string_element(names, k)))
				return fail(error, "it notifies another listener of %s",
					    json_array_get_string_element(names, k));
	}
	return true;
}

/* So it is for a profile that refuses the call, and for one that we have merged into before. */
static bool allows_none_of(JsonObject *profile, const struct target *target)
{
	JsonArray *rules = profile_get_rules(profile);

	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);
		g_autoptr(GArray) allowed = NULL;

		if (!rule_names(rule, target->syscall) || effect_of(rule, "action") != ALLOWS)
			continue;
		allowed = rule_get_set(rule);
		if (!sets_are_disjoint(allowed, target->terms))
			return false;
	}
	return effect_of(profile, "defaultAction") != ALLOWS;
}

bool merge_traps(JsonObject *profile, const char *listener, unsigned int levels, GError **error)
{
	g_autoptr(GArray) terms = set_new(NULL);
	struct target target = { .terms = terms };

	if (!check_no_other_listener(profile, listener, error))
		return false;
	for (size_t row = 0, next; b4ns_trap_get(row); row = next) {
		next = read_target(row, levels, true, &target);
		if (!terms->len || (!target.error && allows_none_of(profile, &target)))
			continue;
		if (!takes_minimum(profile, target.syscall))
			read_target(row, levels, false, &target);
		if (!merge_target(profile, &target, error))
			return false;
	}
	if (listener)
		json_object_set_string_member(profile, "listenerPath", listener);
	return true;
}
