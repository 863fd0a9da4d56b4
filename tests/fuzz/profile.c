/* A base profile. Whatever the generator writes, it must be able to read. */
#include "dialect.h"
#include "fuzz.h"
#include "weave.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(JsonObject) profile = profile_parse((const char *)data, size, &error),
			      again = NULL;
	g_autofree char *text = NULL;

	if (!profile || (size % 2 && !dialect_to_oci(profile, NULL, &error)) ||
	    !weave_traps(profile, "/s", size % 4, &error)) {
		g_assert_nonnull(error);
		return 0;
	}
	text = profile_print(profile);
	again = profile_parse(text, strlen(text), &error);
	g_assert_no_error(error);
	return 0;
}
