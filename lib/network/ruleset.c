/*
 * Reads nftables rules from the kernel. A chain or a set is read when a packet first reaches it, so
 * that the thousands of chains which a Kubernetes node has for its services cost nothing.
 */
#include "network/ruleset.h"

#include <string.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "network/ipset.h"

struct ruleset {
	int queries;
	GPtrArray *copies; /* the memory behind every name, rule and element */
	GArray *base_chains;
	GHashTable *chains, *sets; /* by make_key() */
	bool has_used_ipset;
};

/* Where the messages of one answer go. */
struct reading {
	struct ruleset *ruleset;
	void *into;
};

static void set_free(void *data)
{
	struct set *set = data;

	g_array_unref(set->elements);
	g_free(set);
}

struct ruleset *ruleset_new(int queries)
{
	struct ruleset *ruleset = g_new0(struct ruleset, 1);

	ruleset->queries = queries;
	ruleset->copies = g_ptr_array_new_with_free_func(g_free);
	ruleset->chains = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						(GDestroyNotify)g_ptr_array_unref);
	ruleset->sets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, set_free);
	return ruleset;
}

void ruleset_free(struct ruleset *ruleset)
{
	g_clear_pointer(&ruleset->base_chains, g_array_unref);
	g_hash_table_unref(ruleset->chains);
	g_hash_table_unref(ruleset->sets);
	g_ptr_array_unref(ruleset->copies);
	g_free(ruleset);
}

enum truth ruleset_test_ipset(struct ruleset *ruleset, uint16_t index, const struct in6_addr *ip)
{
	ruleset->has_used_ipset = true;
	return ipset_has(ruleset->queries, index, ip);
}

bool ruleset_has_used_ipset(const struct ruleset *ruleset)
{
	return ruleset->has_used_ipset;
}

static char *make_key(const struct table *table, const char *name)
{
	return g_strdup_printf("%u %zu %s%s", table->family, strlen(table->name), table->name,
			       name);
}

static const struct nlattr *find(const struct nlmsghdr *message, uint16_t type)
{
	return netlink_find(message, sizeof(struct nfgenmsg), type, 0);
}

static uint32_t find_number(const struct nlmsghdr *message, uint16_t type, uint32_t fallback)
{
	const struct nlattr *found = find(message, type);

	return found ? ntohl(mnl_attr_get_u32(found)) : fallback;
}

static struct nlattr *keep(struct ruleset *ruleset, const struct nlattr *attribute)
{
	struct nlattr *copy = attribute ? g_memdup2(attribute, attribute->nla_len) : NULL;

	g_ptr_array_add(ruleset->copies, copy);
	return copy;
}

/* Rules, sets and elements all name their table in attribute 1, and their chain or set in 2. */
static int ask(struct ruleset *ruleset, uint16_t type, const struct table *table, const char *name,
	       netlink_fn read, void *into)
{
	union netlink_request request;
	struct nfgenmsg *header =
		netlink_begin(&request, NFNL_SUBSYS_NFTABLES << 8 | type,
			      type == NFT_MSG_GETSET ? 0 : NLM_F_DUMP, sizeof(*header));

	if (table) {
		header->nfgen_family = table->family;
		if (!mnl_attr_put_strz_check(&request.header, sizeof(request), NFTA_RULE_TABLE,
					     table->name) ||
		    !mnl_attr_put_strz_check(&request.header, sizeof(request), NFTA_RULE_CHAIN,
					     name))
			return -ENAMETOOLONG;
	}
	return netlink_ask(ruleset->queries, &request, read, &(struct reading){ ruleset, into });
}

static void read_chain(const struct nlmsghdr *message, void *data)
{
	const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *hook = find(message, NFTA_CHAIN_HOOK);
	struct reading *reading = data;
	struct base_chain chain;

	if (!hook)
		return;
	chain = (struct base_chain){
		{ header->nfgen_family,
		  netlink_text(keep(reading->ruleset, find(message, NFTA_CHAIN_TABLE))) },
		netlink_text(keep(reading->ruleset, find(message, NFTA_CHAIN_NAME))),
		netlink_number(hook, NFTA_HOOK_HOOKNUM, 0),
		(int32_t)netlink_number(hook, NFTA_HOOK_PRIORITY, 0),
		g_str_equal(netlink_text(find(message, NFTA_CHAIN_TYPE)), "nat"),
		find_number(message, NFTA_CHAIN_POLICY, NF_ACCEPT) != NF_ACCEPT,
	};
	g_array_append_val(reading->into, chain);
}

const GArray *ruleset_get_base_chains(struct ruleset *ruleset)
{
	int result;

	if (ruleset->base_chains)
		return ruleset->base_chains;
	ruleset->base_chains = g_array_new(FALSE, FALSE, sizeof(struct base_chain));
	result = ask(ruleset, NFT_MSG_GETCHAIN, NULL, NULL, read_chain, ruleset->base_chains);
	/* EINVAL is from a kernel without nftables. */
	if (result < 0 && result != -EINVAL)
		g_clear_pointer(&ruleset->base_chains, g_array_unref);
	return ruleset->base_chains;
}

static void read_rule(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *expressions = find(message, NFTA_RULE_EXPRESSIONS);
	struct reading *reading = data;

	if (expressions)
		g_ptr_array_add(reading->into, g_memdup2(expressions, expressions->nla_len));
}

const GPtrArray *ruleset_get_rules(struct ruleset *ruleset, const struct table *table,
				   const char *chain)
{
	g_autofree char *key = make_key(table, chain);
	GPtrArray *rules = g_hash_table_lookup(ruleset->chains, key);

	if (rules)
		return rules;
	rules = g_ptr_array_new_with_free_func(g_free);
	if (ask(ruleset, NFT_MSG_GETRULE, table, chain, read_rule, rules) < 0)
		g_clear_pointer(&rules, g_ptr_array_unref);
	else
		g_hash_table_insert(ruleset->chains, g_steal_pointer(&key), rules);
	return rules;
}

static void read_set(const struct nlmsghdr *message, void *data)
{
	struct set *set = ((struct reading *)data)->into;

	set->flags = find_number(message, NFTA_SET_FLAGS, 0);
	set->key_size = find_number(message, NFTA_SET_KEY_LEN, 0);
}

static const uint8_t *find_key(const struct nlattr *item, uint16_t type, size_t size)
{
	const struct nlattr *value =
		netlink_find_nested(netlink_find_nested(item, type, 0), NFTA_DATA_VALUE, size);

	return value ? mnl_attr_get_payload(value) : NULL;
}

static void read_elements(const struct nlmsghdr *message, void *data)
{
	struct reading *reading = data;
	struct set *set = reading->into;
	const struct nlattr *item,
		*list = keep(reading->ruleset, find(message, NFTA_SET_ELEM_LIST_ELEMENTS));

	if (!list)
		return;
	mnl_attr_for_each_nested(item, list) {
		struct element element = {
			find_key(item, NFTA_SET_ELEM_KEY, set->key_size),
			find_key(item, NFTA_SET_ELEM_KEY_END, set->key_size),
			netlink_find_nested(item, NFTA_SET_ELEM_DATA, 0),
			netlink_number(item, NFTA_SET_ELEM_FLAGS, 0) & NFT_SET_ELEM_INTERVAL_END,
		};

		g_array_append_val(set->elements, element);
	}
}

/* Where one interval ends and the next begins, the end comes first. */
static int compare_elements(const void *a, const void *b, void *set)
{
	const struct element *first = a, *second = b;
	int order = first->key && second->key ?
			    memcmp(first->key, second->key, ((struct set *)set)->key_size) :
			    !first->key - !second->key;

	return order ? order : second->ends_interval - first->ends_interval;
}

const struct set *ruleset_get_set(struct ruleset *ruleset, const struct table *table,
				  const char *name)
{
	g_autofree char *key = make_key(table, name);
	struct set *set = g_hash_table_lookup(ruleset->sets, key);

	if (set)
		return set;
	set = g_new0(struct set, 1);
	set->elements = g_array_new(FALSE, FALSE, sizeof(struct element));
	if (ask(ruleset, NFT_MSG_GETSET, table, name, read_set, set) < 0 ||
	    ask(ruleset, NFT_MSG_GETSETELEM, table, name, read_elements, set) < 0) {
		set_free(set);
		return NULL;
	}
	g_array_sort_with_data(set->elements, compare_elements, set);
	g_hash_table_insert(ruleset->sets, g_steal_pointer(&key), set);
	return set;
}
