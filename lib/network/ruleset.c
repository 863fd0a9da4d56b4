/*
 * Reads nftables rules from the kernel. A chain is read when a packet first reaches it, so the
 * thousands of chains of a Kubernetes node cost nothing. The kernel looks up keys in sets for us,
 * and we read a set's elements only for a key that is partly unknown.
 */
#include "network/ruleset.h"

#include <string.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "network/ipset.h"
#include "network/routes.h"

/* A table that belongs to a process goes with it, and there is no event for that. */
enum { OWNED_TABLE_KEPT_US = G_USEC_PER_SEC };

/* A chain or a set, or the list of base chains. */
struct object {
	struct object_name name; /* first, as the key */
	GPtrArray *memory;	 /* behind the name and the items */
	GArray *items; /* struct nft_rule, element or base_chain; NULL until they are read */
	bool is_too_large;
	uint64_t newest;	  /* the highest handle that a rule of the chain has had */
	uint32_t flags, key_size; /* of a set */
	bool may_catch_all;
};

struct element {
	const struct nlattr *attributes;
	const uint8_t *key;  /* NULL for the one that catches all else */
	const uint8_t *last; /* of a range in several fields, or NULL */
	bool ends_interval;
};

struct ruleset {
	int queries, events;
	GHashTable *chains, *sets; /* sets of struct object */
	uint32_t generation;	   /* the kernel's count of transactions, as of the last event */
	bool is_half_updated;	   /* by some of a transaction's events */
	gint64 expiry;		   /* or 0 */
	bool has_asked;		   /* these two are since ruleset_check() */
	enum ruleset_check check;
};

static guint object_hash(const void *key)
{
	const struct object_name *name = key;

	return g_str_hash(name->name);
}

static gboolean object_equal(const void *a, const void *b)
{
	const struct object_name *first = a, *second = b;

	return first->family == second->family && g_str_equal(first->name, second->name) &&
	       g_str_equal(first->table, second->table);
}

static void object_free(void *data)
{
	struct object *object = data;

	g_clear_pointer(&object->items, g_array_unref);
	g_ptr_array_unref(object->memory);
	g_free(object);
}

static void *keep(struct object *object, void *memory)
{
	g_ptr_array_add(object->memory, memory);
	return memory;
}

static struct nlattr *copy(const struct nlattr *attribute)
{
	return attribute ? g_memdup2(attribute, attribute->nla_len) : NULL;
}

static struct object *ensure_object(GHashTable *objects, const struct object_name *name)
{
	struct object *object = g_hash_table_lookup(objects, name);

	if (object)
		return object;
	object = g_new0(struct object, 1);
	object->memory = g_ptr_array_new_with_free_func(g_free);
	object->name = (struct object_name){ name->family, keep(object, g_strdup(name->table)),
					     keep(object, g_strdup(name->name)) };
	g_hash_table_add(objects, object);
	return object;
}

static const struct nlattr *find(const struct nlmsghdr *message, uint16_t type)
{
	return netlink_find(message, sizeof(struct nfgenmsg), type, 0);
}

static uint32_t find_number(const struct nlmsghdr *message, uint16_t type, uint32_t fallback)
{
	const struct nlattr *found =
		netlink_find(message, sizeof(struct nfgenmsg), type, sizeof(uint32_t));

	return found ? ntohl(mnl_attr_get_u32(found)) : fallback;
}

/* Every message names its table in attribute 1. */
static struct object_name find_name(const struct nlmsghdr *message, uint16_t type)
{
	const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);

	return (struct object_name){ header->nfgen_family,
				     netlink_text(find(message, NFTA_RULE_TABLE)),
				     netlink_text(find(message, type)) };
}

/* Rules, sets and elements all name their chain or set in attribute 2. */
static void begin(union netlink_request *request, uint16_t type, uint16_t flags,
		  const struct object_name *name)
{
	struct nfgenmsg *header =
		netlink_begin(request, NFNL_SUBSYS_NFTABLES << 8 | type, flags, sizeof(*header));

	if (!name || !name->family)
		return;
	header->nfgen_family = name->family;
	mnl_attr_put_strz_check(&request->header, sizeof(*request), NFTA_RULE_TABLE, name->table);
	mnl_attr_put_strz_check(&request->header, sizeof(*request), NFTA_RULE_CHAIN, name->name);
}

static void note_check(struct ruleset *ruleset, enum ruleset_check check)
{
	ruleset->check = MAX(ruleset->check, check);
}

/* EINVAL is from a kernel without nftables, or without catch-all elements. */
static int ask(struct ruleset *ruleset, union netlink_request *request, netlink_fn read, void *data)
{
	int result = netlink_ask(ruleset->queries, request, read, data);

	ruleset->has_asked = true;
	if (result < 0 && result != -ENOENT && result != -EINVAL)
		note_check(ruleset, RULESET_UNREADABLE);
	return result == -EINVAL ? -ENOENT : result;
}

/* Has read fill in the items. Returns false, and leaves them NULL, if that fails. */
static bool read_items(struct ruleset *ruleset, struct object *object, uint16_t type,
		       guint item_size, netlink_fn read)
{
	union netlink_request request;
	int result = -E2BIG;

	object->items = g_array_new(FALSE, FALSE, item_size);
	begin(&request, type, NLM_F_DUMP, &object->name);
	if (!object->is_too_large)
		result = ask(ruleset, &request, read, object);
	if (result == 0 || result == -ENOENT)
		return true;
	note_check(ruleset, RULESET_UNREADABLE);
	object->is_too_large = result == -E2BIG;
	g_clear_pointer(&object->items, g_array_unref);
	g_ptr_array_set_size(object->memory, 2); /* which leaves the name */
	return false;
}

static const GArray *get_items(const struct object *object)
{
	static const GArray none;

	return object->items ? object->items : &none;
}

static void read_generation(const struct nlmsghdr *message, void *generation)
{
	*(uint32_t *)generation = find_number(message, NFTA_GEN_ID, 0);
}

static uint32_t ask_generation(struct ruleset *ruleset)
{
	union netlink_request request;
	uint32_t generation = 0;

	begin(&request, NFT_MSG_GETGEN, 0, NULL);
	netlink_ask(ruleset->queries, &request, read_generation, &generation);
	return generation;
}

static void forget_all(struct ruleset *ruleset)
{
	g_hash_table_remove_all(ruleset->chains);
	g_hash_table_remove_all(ruleset->sets);
	ruleset->expiry = 0;
}

struct ruleset *ruleset_new(int queries, int events)
{
	struct ruleset *ruleset = g_new(struct ruleset, 1);

	*ruleset = (struct ruleset){
		queries, events,
		g_hash_table_new_full(object_hash, object_equal, object_free, NULL),
		g_hash_table_new_full(object_hash, object_equal, object_free, NULL)
	};
	ruleset->generation = ask_generation(ruleset);
	return ruleset;
}

void ruleset_free(struct ruleset *ruleset)
{
	g_hash_table_unref(ruleset->chains);
	g_hash_table_unref(ruleset->sets);
	g_free(ruleset);
}

/* A transaction takes effect first, and its events follow. */
enum ruleset_check ruleset_check(struct ruleset *ruleset)
{
	enum ruleset_check check = MAX(ruleset->check, ruleset->expiry ? RULESET_VOLATILE : 0);

	ruleset->check = RULESET_STABLE;
	if (ruleset->has_asked && !ruleset->generation) /* to ask for it has failed */
		ruleset->generation = ask_generation(ruleset);
	if (ruleset->is_half_updated ||
	    (ruleset->has_asked && ask_generation(ruleset) != ruleset->generation))
		return RULESET_CHANGING;
	ruleset->has_asked = false;
	return check;
}

static void read_chain(const struct nlmsghdr *message, void *data)
{
	struct base_chain chain = { find_name(message, NFTA_CHAIN_NAME) };
	const struct nlattr *hook = find(message, NFTA_CHAIN_HOOK);
	struct object *list = data;

	if (!hook || g_str_has_prefix(chain.name.table, OUR_TABLE_PREFIX))
		return;
	chain.name.table = keep(list, g_strdup(chain.name.table));
	chain.name.name = keep(list, g_strdup(chain.name.name));
	chain.hook = netlink_number(hook, NFTA_HOOK_HOOKNUM, 0);
	chain.priority = (int32_t)netlink_number(hook, NFTA_HOOK_PRIORITY, 0);
	chain.devices = keep(list, copy(hook));
	chain.is_nat = g_str_equal(netlink_text(find(message, NFTA_CHAIN_TYPE)), "nat");
	chain.drops = find_number(message, NFTA_CHAIN_POLICY, NF_ACCEPT) != NF_ACCEPT;
	g_array_append_val(list->items, chain);
}

static void read_table(const struct nlmsghdr *message, void *data)
{
	struct object_name table = find_name(message, NFTA_TABLE_NAME);
	uint32_t flags = find_number(message, NFTA_TABLE_FLAGS, 0);
	struct object *list = data;

	if (!g_str_has_prefix(table.name, OUR_TABLE_PREFIX))
		list->flags |= flags;
	for (guint i = list->items->len; (flags & NFT_TABLE_F_DORMANT) && i--;) {
		const struct base_chain *chain = &g_array_index(list->items, struct base_chain, i);

		if (chain->name.family == table.family &&
		    g_str_equal(chain->name.table, table.name))
			g_array_remove_index_fast(list->items, i);
	}
}

const GArray *ruleset_get_base_chains(struct ruleset *ruleset)
{
	struct object *list = ensure_object(ruleset->chains, &(struct object_name){ 0, "", "" });
	union netlink_request request;

	if (list->items ||
	    !read_items(ruleset, list, NFT_MSG_GETCHAIN, sizeof(struct base_chain), read_chain))
		return get_items(list);
	begin(&request, NFT_MSG_GETTABLE, NLM_F_DUMP, NULL);
	ask(ruleset, &request, read_table, list);
	if (list->flags & NFT_TABLE_F_OWNER || ruleset->check == RULESET_UNREADABLE)
		ruleset->expiry = g_get_monotonic_time() + OWNED_TABLE_KEPT_US;
	return list->items;
}

static uint64_t find_handle(const struct nlmsghdr *message, uint16_t type)
{
	const struct nlattr *found =
		netlink_find(message, sizeof(struct nfgenmsg), type, sizeof(uint64_t));

	return found ? be64toh(mnl_attr_get_u64(found)) : 0;
}

static void rule_clear(void *rule)
{
	g_free(((struct nft_rule *)rule)->expressions);
}

static void insert_rule(struct object *chain, guint index, const struct nlmsghdr *message)
{
	static const struct nlattr none = { NLA_HDRLEN };
	const struct nlattr *expressions = find(message, NFTA_RULE_EXPRESSIONS);
	struct nft_rule rule = { copy(expressions ? expressions : &none),
				 .handle = find_handle(message, NFTA_RULE_HANDLE) };

	rule.prefilter = prefilter_find(rule.expressions);
	g_array_set_clear_func(chain->items, rule_clear);
	g_array_insert_val(chain->items, index, rule);
	chain->newest = MAX(chain->newest, rule.handle);
}

static void read_rule(const struct nlmsghdr *message, void *data)
{
	struct object *chain = data;

	insert_rule(chain, chain->items->len, message);
}

/*
 * The kernel takes quadratic time to list a chain, so we follow a ban list rule by rule. An event
 * names the rule before a new one, unless that is the first or the last. A handle that is not new
 * is of a replaced rule, or of one that we have already read. Returns false if we cannot follow.
 */
static bool update_chain(struct object *chain, const struct nlmsghdr *event)
{
	bool is_new = NFNL_MSG_TYPE(event->nlmsg_type) == NFT_MSG_NEWRULE;
	uint64_t handle = find_handle(event, is_new ? NFTA_RULE_POSITION : NFTA_RULE_HANDLE);

	if (!chain || !chain->items || !chain->name.family ||
	    (is_new && find_handle(event, NFTA_RULE_HANDLE) <= chain->newest))
		return false;
	if (is_new && !handle) {
		insert_rule(chain, event->nlmsg_flags & NLM_F_APPEND ? chain->items->len : 0,
			    event);
		return true;
	}
	for (guint i = 0; i < chain->items->len; i++) {
		if (g_array_index(chain->items, struct nft_rule, i).handle != handle)
			continue;
		if (is_new)
			insert_rule(chain, i + 1, event);
		else
			g_array_remove_index(chain->items, i);
		return true;
	}
	return false;
}

static void read_event(const struct nlmsghdr *message, void *data)
{
	struct object_name name = find_name(message, NFTA_RULE_CHAIN);
	struct ruleset *ruleset = data;

	switch (NFNL_MSG_TYPE(message->nlmsg_type)) {
	case NFT_MSG_NEWGEN:
		read_generation(message, &ruleset->generation);
		ruleset->is_half_updated = false;
		break;
	case NFT_MSG_NEWRULE:
	case NFT_MSG_DELRULE:
		ruleset->is_half_updated = true;
		if (!update_chain(g_hash_table_lookup(ruleset->chains, &name), message))
			g_hash_table_remove(ruleset->chains, &name);
		break;
	case NFT_MSG_NEWSETELEM:
	case NFT_MSG_DELSETELEM:
		g_hash_table_remove(ruleset->sets, &name);
		break;
	default:
		forget_all(ruleset);
	}
}

bool ruleset_read_events(struct ruleset *ruleset)
{
	int result = netlink_read_events(ruleset->events, read_event, ruleset);

	if (result < 0) {
		ruleset->generation = ask_generation(ruleset);
		ruleset->is_half_updated = false;
	}
	if (result < 0 || (ruleset->expiry && g_get_monotonic_time() > ruleset->expiry))
		forget_all(ruleset);
	return result;
}

const GArray *ruleset_get_rules(struct ruleset *ruleset, const struct object_name *name)
{
	struct object *chain;

	if (!name->family) /* that would be the list of base chains */
		return get_items(&(struct object){ 0 });
	chain = ensure_object(ruleset->chains, name);
	if (!chain->items)
		read_items(ruleset, chain, NFT_MSG_GETRULE, sizeof(struct nft_rule), read_rule);
	return get_items(chain);
}

static void read_set(const struct nlmsghdr *message, void *data)
{
	struct object *set = data;

	set->flags = find_number(message, NFTA_SET_FLAGS, 0);
	set->key_size = find_number(message, NFTA_SET_KEY_LEN, 0);
	set->may_catch_all = true;
}

/* An element can have a limit or a quota, and then matches only while that does. */
static enum truth take_element(const struct nlattr *attributes, GPtrArray *data)
{
	const char *kind = netlink_text(netlink_find_nested(
		netlink_find_nested(attributes, NFTA_SET_ELEM_EXPR, 0), NFTA_EXPR_NAME, 0));

	if (data)
		g_ptr_array_add(data, copy(netlink_find_nested(attributes, NFTA_SET_ELEM_DATA, 0)));
	return (*kind && !g_str_equal(kind, "counter")) ||
			       netlink_find_nested(attributes, NFTA_SET_ELEM_EXPRESSIONS, 0) ?
		       MAYBE :
		       YES;
}

struct lookup {
	GPtrArray *data;
	enum truth found;
};

static void read_found(const struct nlmsghdr *message, void *data)
{
	struct lookup *lookup = data;

	lookup->found = take_element(
		netlink_find_nested(find(message, NFTA_SET_ELEM_LIST_ELEMENTS), NFTA_LIST_ELEM, 0),
		lookup->data);
}

/* Without a key, asks for the catch-all element. */
static enum truth ask_element(struct ruleset *ruleset, const struct object *set, const void *key,
			      GPtrArray *data)
{
	struct lookup lookup = { data, NO };
	union netlink_request request;
	struct nlmsghdr *message = &request.header;
	struct nlattr *list, *element, *value;

	begin(&request, NFT_MSG_GETSETELEM, 0, &set->name);
	list = mnl_attr_nest_start(message, NFTA_SET_ELEM_LIST_ELEMENTS);
	element = mnl_attr_nest_start(message, NFTA_LIST_ELEM);
	if (key) {
		value = mnl_attr_nest_start(message, NFTA_SET_ELEM_KEY);
		mnl_attr_put(message, NFTA_DATA_VALUE, set->key_size, key);
		mnl_attr_nest_end(message, value);
	} else {
		mnl_attr_put_u32(message, NFTA_SET_ELEM_FLAGS, htonl(NFT_SET_ELEM_CATCHALL));
	}
	mnl_attr_nest_end(message, element);
	mnl_attr_nest_end(message, list);
	ask(ruleset, &request, read_found, &lookup);
	return lookup.found;
}

static void read_elements(const struct nlmsghdr *message, void *data)
{
	struct object *set = data;
	const struct nlattr *item,
		*list = keep(set, copy(find(message, NFTA_SET_ELEM_LIST_ELEMENTS)));

	if (!list)
		return;
	mnl_attr_for_each_nested(item, list) {
		struct element element = {
			item,
			nftables_find_bytes(item, NFTA_SET_ELEM_KEY, set->key_size),
			nftables_find_bytes(item, NFTA_SET_ELEM_KEY_END, set->key_size),
			netlink_number(item, NFTA_SET_ELEM_FLAGS, 0) & NFT_SET_ELEM_INTERVAL_END,
		};

		g_array_append_val(set->items, element);
	}
}

/* Where one interval ends and the next begins, the end comes first. The catch-all comes last. */
static int compare_elements(const void *a, const void *b, void *set)
{
	const struct element *first = a, *second = b;
	int order = first->key && second->key ?
			    memcmp(first->key, second->key, ((struct object *)set)->key_size) :
			    !first->key - !second->key;

	return order ? order : second->ends_interval - first->ends_interval;
}

static enum truth element_has(const struct object *set, guint index, const struct value *key,
			      size_t offset)
{
	const struct element *element = &g_array_index(set->items, struct element, index);
	size_t size = set->key_size, common = 0;

	if (!element->key || element->ends_interval)
		return truth_of(!element->key);
	if (!(set->flags & NFT_SET_INTERVAL) || ((set->flags & NFT_SET_CONCAT) && !element->last))
		return value_equals(key, offset, element->key, size);
	if (element->last) {
		/* We do not know where the fields begin, so only the bytes before a range count. */
		while (common < size && element->key[common] == element->last[common])
			common++;
		return truth_and(value_equals(key, offset, element->key, common), MAYBE);
	}
	return truth_and(truth_invert(value_is_below(key, offset, element->key, size), true),
			 index + 1 < set->items->len && element[1].key ?
				 value_is_below(key, offset, element[1].key, size) :
				 YES);
}

static enum truth search_elements(struct ruleset *ruleset, struct object *set,
				  const struct value *key, size_t offset, GPtrArray *data)
{
	bool is_limited = false;
	enum truth found = NO;

	if (!set->items) {
		if (!read_items(ruleset, set, NFT_MSG_GETSETELEM, sizeof(struct element),
				read_elements))
			return MAYBE;
		g_array_sort_with_data(set->items, compare_elements, set);
	}
	for (guint i = 0; i < set->items->len && found != YES; i++) {
		enum truth has = element_has(set, i, key, offset);

		if (has)
			is_limited |=
				take_element(
					g_array_index(set->items, struct element, i).attributes,
					data) != YES;
		found = truth_or(found, has);
	}
	/* The elements that we have read may be out of date. */
	if (is_limited || (set->flags & NFT_SET_EVAL) || (found && (set->flags & NFT_SET_TIMEOUT)))
		return MAYBE;
	return found;
}

enum truth ruleset_lookup(struct ruleset *ruleset, const struct object_name *name,
			  const struct value *key, size_t offset, GPtrArray *data)
{
	struct object *set = ensure_object(ruleset->sets, name);
	uint8_t all_known = UINT8_MAX, any_known = 0;
	union netlink_request request;
	enum truth found;

	if (!set->key_size) {
		begin(&request, NFT_MSG_GETSET, 0, name);
		ask(ruleset, &request, read_set, set);
	}
	if (!set->key_size || set->key_size > VALUE_SIZE - offset ||
	    strlen(name->table) + strlen(name->name) > 2 * NFT_NAME_MAXLEN) {
		note_check(ruleset, RULESET_UNREADABLE);
		return MAYBE;
	}
	if (set->flags & (NFT_SET_EVAL | NFT_SET_TIMEOUT))
		note_check(ruleset, RULESET_VOLATILE);
	for (size_t i = 0; i < set->key_size; i++) {
		all_known &= key->mask[offset + i];
		any_known |= key->mask[offset + i];
	}
	if (all_known != UINT8_MAX)
		return any_known || data ? search_elements(ruleset, set, key, offset, data) : MAYBE;
	found = ask_element(ruleset, set, key->bytes + offset, data);
	if (!found && set->may_catch_all) {
		found = ask_element(ruleset, set, NULL, data);
		set->may_catch_all = found || ruleset->check == RULESET_UNREADABLE;
	}
	return found;
}

enum truth ruleset_lookup_ipset(struct ruleset *ruleset, uint16_t index, const struct in6_addr *ip)
{
	note_check(ruleset, RULESET_VOLATILE);
	return ipset_has(ruleset->queries, index, ip);
}
