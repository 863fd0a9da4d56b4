/*
 * Merges our traps into a profile. A trapped call may be answered with "continue", so a trap is as
 * good as an allow: it only ever takes the place of one. A rule that allows a trapped call is
 * split, where it stands, into the part that we trap and the exact rest. Refusals stay as they are.
 *
 * Where that is not possible, the whole rule becomes a trap. That is slower, but libseccomp then
 * gets the very conditions that it got from the base, and so makes the same of them.
 */
#include "merge.h"

#include "bypass4netns.h"
#include "compile.h"
#include "dialect.h"
#include "socketcall.h"

/* All rows of the library's table for one call. */
struct target {
	const char *syscall;
	int error;
	GArray *terms;
};

static enum effect default_effect(JsonObject *profile)
{
	return action_effect(json_object_get_string_member(profile, "defaultAction"));
}

/* Whether the default allows the call. A rule with no condition leaves nothing to the default. */
static bool is_open(JsonObject *profile, const char *syscall)
{
	JsonArray *rules = profile_get_rules(profile);

	if (default_effect(profile) != ALLOWS)
		return false;
	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);

		if (rule_names(rule, syscall) && !rule_has_arguments(rule) &&
		    !rule_is_conditional(rule) && !rule_repeats_default(rule, profile))
			return false;
	}
	return true;
}

/* libseccomp miscompiles a minimum beside most other conditions, and to trap more is safe. */
static bool takes_minimum(JsonObject *profile, const char *syscall)
{
	JsonArray *rules = profile_get_rules(profile);
	bool open = is_open(profile, syscall);

	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);

		/* Where the default allows, only the rules that refuse will stay. */
		if (rule_names(rule, syscall) && rule_has_arguments(rule) &&
		    (!open || rule_effect(rule) == REFUSES))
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
		if (b4ns_trap_is_in(trap, levels))
			g_array_append_val(target->terms, term);
	}
	return row;
}

static bool is_target(const char *syscall, unsigned int levels)
{
	const struct b4ns_trap *trap;

	for (size_t row = 0; (trap = b4ns_trap_get(row)); row++)
		if (g_str_equal(b4ns_trap_get_syscall(trap), syscall) &&
		    !(b4ns_trap_get_level(trap) & B4NS_TRAPS_RULES & ~levels))
			return true;
	return false;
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

static bool is_socketcall(const struct target *target)
{
	return g_str_equal(target->syscall, "socketcall");
}

static JsonObject *find_rule(JsonObject *profile, const char *syscall, enum effect effect)
{
	JsonArray *rules = profile_get_rules(profile);

	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);

		if (rule_effect(rule) == effect && rule_names(rule, syscall))
			return rule;
	}
	return NULL;
}

/*
 * libseccomp settles an overlap of two actions by the rules' shapes, which a split would change.
 * Nor could we trap all that it derives from a rule with conditions.
 */
static bool is_tangled(JsonObject *profile, const struct target *target)
{
	JsonArray *rules = profile_get_rules(profile);
	const char *action = NULL;

	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);

		if (!rule_names(rule, target->syscall) || rule_effect(rule) == NOTIFIES)
			continue;
		if ((action && !g_str_equal(action, json_get_text(rule, "action"))) ||
		    (rule_has_arguments(rule) && socketcall_derives_from(profile, target->syscall)))
			return true;
		action = json_get_text(rule, "action");
	}
	return false;
}

static bool split_set(JsonArray *rules, JsonObject *rule, GArray *rest, const struct target *target)
{
	for (guint i = 0; i < target->terms->len; i++) {
		const struct term *trap = &g_array_index(target->terms, struct term, i);
		g_autoptr(GArray) trapped = g_array_copy(rest);

		if (!set_intersect(trapped, trap) || !set_subtract(rest, trap))
			return false;
		add_rules(rules, rule, target, trapped, true);
	}
	add_rules(rules, rule, target, rest, false);
	return true;
}

static bool split_rule(JsonArray *rules, JsonObject *profile, JsonObject *rule,
		       const struct target *target)
{
	g_autoptr(GArray) set = rule_get_set(rule);

	if (!is_socketcall(target))
		return split_set(rules, rule, set, target);
	/* This rule hides derived ones, and only one with no condition can go on doing so. */
	if (!rule_has_arguments(rule) &&
	    (socketcall_has_clash(profile, rule) || is_tangled(profile, target))) {
		add_rules(rules, rule, target, set, true);
		return true;
	}
	return socketcall_enumerate(profile, set) && split_set(rules, rule, set, target);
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
static bool trap_the_default(JsonArray *rules, JsonObject *profile, const struct target *target)
{
	JsonArray *given = profile_get_rules(profile);
	g_autoptr(GArray) set = g_array_copy(target->terms);

	if (is_socketcall(target))
		socketcall_enumerate(profile, set);
	for (guint i = 0; i < json_array_get_length(given); i++) {
		JsonObject *rule = json_array_get_object_element(given, i);

		if (rule_names(rule, target->syscall) && rule_effect(rule) == REFUSES &&
		    (rule_is_conditional(rule) || !subtract_rule(set, rule)))
			return false;
	}
	/* What is derived from the refusal and from our trap would clash. */
	if (find_rule(profile, target->syscall, REFUSES) && socketcall_needs_only_number(set) &&
	    socketcall_derives_from(profile, target->syscall))
		return false;
	add_rules(rules, NULL, target, set, true);
	return true;
}

static bool has_trap(JsonArray *rules, const GArray *one)
{
	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);
		g_autoptr(GArray) set = rule_get_set(rule);

		if (rule_effect(rule) == NOTIFIES && !sets_are_disjoint(set, one))
			return true;
	}
	return false;
}

/* A profile that does not name socketcall allows it all the same, by the rules that are derived. */
static void trap_derived(JsonArray *rules, JsonObject *profile, const struct target *target)
{
	g_autoptr(GArray) set = g_array_copy(target->terms);

	socketcall_enumerate(profile, set);
	for (guint i = 0; i < set->len; i++) {
		const struct term *term = &g_array_index(set, struct term, i);
		JsonObject *model =
			socketcall_find_source(profile, term->arguments[0].value, ALLOWS);
		g_autoptr(GArray) one = set_new(term);

		if (model && !has_trap(rules, one))
			add_rules(rules, model, target, one, true);
	}
}

/* Returns whether the rule still names any call. */
static bool remove_name(JsonObject *rule, const char *syscall)
{
	JsonArray *names = json_object_get_array_member(rule, "names");

	json_list_remove(names, syscall);
	return json_array_get_length(names) > 0;
}

/*
 * Changes nothing if it fails. libseccomp fails with EEXIST on a rule that disagrees with a longer
 * one that it has derived. In the other order the shorter one wins, so ours for socketcall go
 * first.
 */
static bool merge_target(JsonObject *profile, const struct target *target)
{
	JsonArray *before = profile_get_rules(profile);
	g_autoptr(JsonArray) first = json_array_new(), after = json_array_new();
	JsonArray *ours = is_socketcall(target) ? first : after;
	g_autoptr(GPtrArray) split = g_ptr_array_new();
	bool open = is_open(profile, target->syscall);

	for (guint i = 0; i < json_array_get_length(before); i++) {
		JsonObject *rule = json_array_get_object_element(before, i);
		bool named = rule_names(rule, target->syscall);

		if (named && rule_effect(rule) == REFUSES && ours == first) {
			g_autoptr(GArray) set = rule_get_set(rule);

			add_rules(first, rule, target, set, false);
			g_ptr_array_add(split, rule);
		} else if (named && rule_effect(rule) != REFUSES) {
			if (!open && !rule_repeats_default(rule, profile) &&
			    !split_rule(ours, profile, rule, target))
				return false;
			g_ptr_array_add(split, rule);
		}
		json_array_add_object_element(after, json_object_ref(rule));
	}
	if (open && !trap_the_default(ours, profile, target))
		return false;
	if (!open && is_socketcall(target) && socketcall_derives_from(profile, "socket"))
		trap_derived(first, profile, target);
	for (guint i = 0; i < json_array_get_length(after); i++) {
		JsonObject *rule = json_array_get_object_element(after, i);

		if (!g_ptr_array_find(split, rule, NULL) || remove_name(rule, target->syscall))
			json_array_add_object_element(first, json_object_ref(rule));
	}
	json_object_set_array_member(profile, "syscalls", g_steal_pointer(&first));
	return true;
}

static bool cannot_combine(JsonObject *profile, const struct target *target, GError **error)
{
	JsonObject *refusal = find_rule(profile, target->syscall, REFUSES);

	if (refusal && rule_is_conditional(refusal))
		return fail(error,
			    "it allows by default, and refuses %s only for some "
			    "containers; use --format=oci, with --cap",
			    target->syscall);
	return fail(error,
		    "its conditions on %s cannot be combined exactly with our trap; "
		    "write them with SCMP_CMP_MASKED_EQ and a mask of few bits",
		    target->syscall);
}

static bool merge_or_widen(JsonObject *profile, struct target *target, GError **error)
{
	bool widens = !is_open(profile, target->syscall) && !is_socketcall(target) &&
		      is_tangled(profile, target);

	if (!widens && merge_target(profile, target))
		return true;
	g_array_append_vals(g_array_set_size(target->terms, 0), &(struct term){ 0 }, 1);
	return merge_target(profile, target) || cannot_combine(profile, target, error);
}

/* A filter has one listener. Ours would let through what the other one is there to refuse. */
static bool check_no_other_listener(JsonObject *profile, const char *listener, unsigned int levels,
				    GError **error)
{
	const char *theirs = json_find_string(profile, PATH("listenerPath"));
	JsonArray *rules = profile_get_rules(profile);

	if (theirs && *theirs && g_strcmp0(theirs, listener) != 0)
		return fail(error, "it has the listener %s already, and can have only one", theirs);
	if (default_effect(profile) == NOTIFIES)
		return fail(error, "its \"defaultAction\" is meant for another listener");
	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);
		JsonArray *names = json_object_get_array_member(rule, "names");

		for (guint k = 0; k < json_array_get_length(names); k++)
			if (rule_effect(rule) == NOTIFIES &&
			    !is_target(json_array_get_string_element(names, k), levels))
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

		if (!rule_names(rule, target->syscall) || rule_effect(rule) != ALLOWS)
			continue;
		allowed = rule_get_set(rule);
		if (!sets_are_disjoint(allowed, target->terms))
			return false;
	}
	return !is_open(profile, target->syscall);
}

static bool is_done(JsonObject *profile, const struct target *target)
{
	/* What is derived may let through more than the rule itself does. */
	return !target->error && !is_socketcall(target) && allows_none_of(profile, target) &&
	       (find_rule(profile, target->syscall, NOTIFIES) ||
		!socketcall_derives_from(profile, target->syscall));
}

/* Such a rule can clash with what is derived from a trap, in too many ways to foresee. */
static bool picks_socketcalls(JsonObject *profile)
{
	JsonArray *rules = profile_get_rules(profile);

	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);

		if (rule_names(rule, "socketcall") && rule_has_arguments(rule) &&
		    rule_effect(rule) != NOTIFIES)
			return true;
	}
	return false;
}

bool merge_traps(JsonObject *profile, const char *listener, unsigned int levels, GError **error)
{
	g_autoptr(GArray) terms = set_new(NULL);
	struct target target = { .terms = terms };
	bool must_try = picks_socketcalls(profile);

	if (!check_no_other_listener(profile, listener, levels, error))
		return false;
	for (size_t row = 0, next; b4ns_trap_get(row); row = next) {
		next = read_target(row, levels, true, &target);
		if (!terms->len || is_done(profile, &target))
			continue;
		if (!takes_minimum(profile, target.syscall))
			read_target(row, levels, false, &target);
		if (!merge_or_widen(profile, &target, error))
			return false;
	}
	if (must_try && !compile_profile(profile, NULL))
		return fail(error,
			    "its conditions on socketcall cannot be combined exactly with our "
			    "traps; allow or refuse all of that call");
	if (listener)
		json_object_set_string_member(profile, "listenerPath", listener);
	return true;
}
