/* A base profile. Whatever the library prints, it must be able to read, alone or in a config. */
#include <glib.h>

#include "bypass4netns-oci.h"
#include "fuzz.h"

static void read_back(const struct b4ns_oci_profile *profile)
{
	g_autofree char *alone = b4ns_oci_profile_print(profile), *config = NULL;
	struct b4ns_oci_profile *again;

	g_assert_cmpint(b4ns_oci_profile_new(alone, strlen(alone), &again, NULL), ==, 0);
	g_assert_cmpint(b4ns_oci_profile_print_config(again, "{}", 2, &config, NULL), ==, 0);
	b4ns_oci_profile_free(again);
	g_assert_cmpint(b4ns_oci_profile_new_from_config(config, strlen(config), &again, NULL), ==,
			1);
	b4ns_oci_profile_free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct b4ns_oci_profile *profile = NULL;
	g_autofree char *error = NULL;

	if (b4ns_oci_profile_new(size ? (const char *)data : "", size, &profile, &error) < 0 ||
	    (size % 2 && b4ns_oci_profile_resolve(profile, NULL, &error) < 0) ||
	    b4ns_oci_profile_add_traps(profile, "/s", size % 4, &error) < 0) {
		g_assert_nonnull(error);
	} else {
		b4ns_oci_profile_set_killable(profile, size % 3);
		read_back(profile);
	}
	b4ns_oci_profile_free(profile);
	return 0;
}
