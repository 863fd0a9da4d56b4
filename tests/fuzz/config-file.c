/* A config file: each setting has a line's number, and is one of the daemon's or has a problem. */
#include "fuzz.h"
#include "settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GArray) settings = settings_new();

	settings_read_file(settings, (const char *)data, size);
	for (guint i = 0; i < settings->len; i++) {
		const struct setting *setting = SETTING_AT(settings, i);

		g_assert_true(setting->problem ||
			      (settings_find_key(setting->key) && *setting->value));
		g_assert_true(!strpbrk(setting->value, "\r\n"));
		g_assert_true(setting->line >= 1 && setting->line <= size);
	}
	return 0;
}
