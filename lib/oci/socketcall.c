/*
 * On a 32-bit ABI, libseccomp derives a rule for socketcall from each rule for a socket call. It
 * puts the call's number in the place of the first argument's condition, and keeps the others,
 * though those arguments are now in memory. So two rules that differ only in the first argument
 * clash, with EEXIST, unless a rule with no condition has come before and hides them both.
 */
#include "socketcall.h"

enum { LAST_SOCKETCALL = 20 };

static const char *const calls[LAST_SOCKETCALL + 1] = {
	NULL,	       "socket",     "bind",	"connect", "listen",  "accept",	  "getsockname",
	"getpeername", "socketpair", "send",	"recv",	   "sendto",  "recvfrom", "shutdown",
	"setsockopt",  "getsockopt", "sendmsg", "recvmsg", "accept4", "recvmmsg", "sendmmsg",
};

bool socketcall_derives_from(JsonObject *profile, const char *syscall)
{
	JsonArray *rules = profile_get_rules(profile);
	bool is_socket_call = false;

	for (size_t number = 1; number <= LAST_SOCKETCALL; number++)
		is_socket_call |= g_str_equal(calls[number], syscall);
	if (!is_socket_call ||
	    !(json_list_length(json_get_list(profile, "archMap", JSON_TYPE_OBJECT)) ||
	      json_list_length(json_get_list(profile, "architectures", G_TYPE_STRING))))
		return false;
	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);

		if (rule_names(rule, "socketcall") && !rule_has_arguments(rule) &&
		    !rule_repeats_default(rule, profile))
			return false;
	}
	return true;
}

bool socketcall_needs_only_number(const GArray *set)
{
	for (guint i = 0; i < set->len; i++) {
		struct term term = g_array_index(set, struct term, i);

		term.arguments[0].comparison = ANY;
		if (term_is_all(&term))
			return true;
	}
	return false;
}

static bool is_source(JsonObject *profile, JsonObject *rule, uint64_t number)
{
	g_autoptr(GArray) set = rule_names(rule, calls[number]) ? rule_get_set(rule) : NULL;

	return set && !rule_repeats_default(rule, profile) && socketcall_needs_only_number(set);
}

JsonObject *socketcall_find_source(JsonObject *profile, uint64_t number, enum effect effect)
{
	JsonArray *rules = profile_get_rules(profile);

	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *rule = json_array_get_object_element(rules, i);

		if (rule_effect(rule) == effect && is_source(profile, rule, number))
			return rule;
	}
	return NULL;
}

bool socketcall_has_clash(JsonObject *profile, JsonObject *rule)
{
	JsonArray *rules = profile_get_rules(profile);

	for (guint i = 0; i < json_array_get_length(rules); i++) {
		JsonObject *other = json_array_get_object_element(rules, i);

		if (rule_effect(other) == NOTIFIES ||
		    g_str_equal(json_get_text(other, "action"), json_get_text(rule, "action")))
			continue;
		for (size_t number = 1; number <= LAST_SOCKETCALL; number++)
			if (is_source(profile, other, number))
				return true;
	}
	return false;
}

bool socketcall_enumerate(JsonObject *profile, GArray *set)
{
	g_autoptr(GArray) listed = set_new(NULL);

	for (uint64_t number = 1; number <= LAST_SOCKETCALL; number++) {
		struct term one = { .arguments[0] = { EQ, 0, number } };
		g_autoptr(GArray) part = g_array_copy(set);

		if (!set_intersect(part, &one))
			return false;
		if (!socketcall_find_source(profile, number, REFUSES))
			g_array_append_vals(listed, part->data, part->len);
	}
	g_array_append_vals(g_array_set_size(set, 0), listed->data, listed->len);
	return true;
}
