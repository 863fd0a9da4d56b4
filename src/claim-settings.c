/* A claim's settings, and putting them into a config. Claims on one container may share a port. */
#include "claim.h"
#include "settings.h"

/* Each port stands alone, so that claims can be seen to share one. */
static void add_words(JsonArray *words, const struct setting *setting)
{
	bool split = *setting->value && g_str_equal(setting->key, "publish");
	g_auto(GStrv) items = split ? g_strsplit(setting->value, ",", -1) : NULL;

	for (guint i = 0; split ? items[i] != NULL : i == 0; i++) {
		json_array_add_string_element(words, setting->key);
		json_array_add_string_element(words, split ? g_strstrip(items[i]) : setting->value);
	}
}

JsonArray *claim_write_settings(const GArray *settings)
{
	JsonArray *words = json_array_new();

	for (guint i = 0; i < settings->len; i++)
		add_words(words, SETTING_AT(settings, i));
	return words;
}

/* Keys and values in turn. */
static const char *get_word(const struct claim *claim, guint index)
{
	JsonArray *words = json_object_get_array_member(claim->record, "settings");

	return index < json_list_length(words) ? json_array_get_string_element(words, index) : NULL;
}

GPtrArray *claim_list_values(const struct claim *claim, const char *wanted)
{
	GPtrArray *values = g_ptr_array_new();
	const char *key;

	for (guint i = 0; (key = get_word(claim, i)); i += 2)
		if (g_str_equal(key, wanted))
			g_ptr_array_add(values, (void *)get_word(claim, i + 1));
	return values;
}

static bool are_fellows(const struct claim *a, const struct claim *b)
{
	if (a->container)
		return a->container == b->container;
	return g_str_equal(a->id, b->id) ||
	       (json_get_number(a->record, "netns") &&
		json_get_number(a->record, "netns") == json_get_number(b->record, "netns"));
}

/* The ports that others have for the same container. */
static GHashTable *list_shared_ports(const struct claim *claim)
{
	GHashTable *shared = g_hash_table_new(g_str_hash, g_str_equal);
	const struct claim *other;

	for (guint i = 0; (other = claims_get(claim->daemon, i)); i++) {
		g_autoptr(GPtrArray) ports = NULL;

		if (other == claim || !(other->held || other->container) ||
		    !are_fellows(claim, other))
			continue;
		ports = claim_list_values(other, "publish");
		for (guint k = 0; k < ports->len; k++)
			g_hash_table_add(shared, ports->pdata[k]);
	}
	return shared;
}

void claim_withdraw_ports(const struct claim *claim)
{
	struct b4ns_config *config = b4ns_container_get_config(claim->container);
	g_autoptr(GHashTable) shared = list_shared_ports(claim);
	g_autoptr(GPtrArray) ports = claim_list_values(claim, "publish");

	for (guint i = 0; i < ports->len; i++)
		if (!g_hash_table_contains(shared, ports->pdata[i]))
			b4ns_config_unpublish(config, ports->pdata[i]);
}

static bool set_all(const struct claim *claim, struct b4ns_config *config, GHashTable *skipped,
		    GError **error)
{
	const char *key;
	bool good = true;

	for (guint i = 0; (key = get_word(claim, i)); i += 2) {
		const char *value = get_word(claim, i + 1);
		int result = 0;

		if (!skipped || !g_str_equal(key, "publish") ||
		    !g_hash_table_contains(skipped, value))
			result = b4ns_config_set(config, key, value);
		if (result < 0 && good)
			good = fail_with(error, -result, "%s", b4ns_config_get_error(config));
	}
	return good;
}

bool claim_hold(struct claim *claim, GError **error)
{
	g_autoptr(GHashTable) shared = list_shared_ports(claim);

	b4ns_config_unref(claim->held);
	claim->held = b4ns_config_new(claim->daemon->context, claim->daemon->config);
	return set_all(claim, claim->held, shared, error);
}

bool claim_inherit(struct claim *claim)
{
	g_autoptr(GPtrArray) words = g_ptr_array_new();
	size_t failed;

	for (guint i = 0; !i || words->pdata[i - 1]; i++)
		g_ptr_array_add(words, (void *)get_word(claim, i));
	claim->held = g_steal_pointer(&claim->heir);
	return claim->held &&
	       b4ns_config_replace(claim->held, (const char *const *)words->pdata, &failed) >= 0;
}

bool claim_apply(struct claim *claim, struct b4ns_config *config, GError **error)
{
	g_clear_pointer(&claim->held, b4ns_config_unref);
	return set_all(claim, config, NULL, error);
}
