/* Ports and subnets as text. */
#include "fuzz.h"
#include "policy/mapping.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size), *formatted = NULL;
	g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	struct subnet subnet;

	g_assert_true((mapping_parse(text, mappings) == NULL) == (mappings->len > 0));
	if (subnet_parse(text, &subnet))
		return 0;
	g_assert_true(subnet_contains(&subnet, &subnet.ip) || subnet.bits < 96);
	formatted = subnet_format(&subnet);
	g_assert_null(subnet_parse(formatted, &subnet));
	return 0;
}
