/* Ports, subnets, rules, services and redirects as text. */
#include "fuzz.h"
#include "policy/mapping.h"
#include "policy/rewrite.h"
#include "policy/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size), *formatted = NULL;
	g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	g_autoptr(GHashTable) rewrites = rewrites_new();
	struct rewrite *rewrite;
	struct subnet subnet;
	struct rule rule;

	if (!rewrite_parse_service(text, &rewrite) || !rewrite_parse_redirect(text, &rewrite))
		g_hash_table_add(rewrites, rewrite);
	if (!rule_parse(text, &rule)) {
		g_autofree char *again = rule_format(&rule);

		g_assert_null(rule_parse(again, &rule));
	}
	g_assert_true((mapping_parse(text, mappings) == NULL) == (mappings->len > 0));
	if (subnet_parse(text, &subnet))
		return 0;
	g_assert_true(subnet_contains(&subnet, &subnet.ip) || subnet.bits < 96);
	formatted = subnet_format(&subnet);
	g_assert_null(subnet_parse(formatted, &subnet));
	return 0;
}
