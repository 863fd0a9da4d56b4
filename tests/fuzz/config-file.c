/* A config file: each refusal has a line's number, and each setting is one of the daemon's. */
#include "fuzz.h"
#include "settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GArray) settings = settings_new();
	g_autoptr(GError) error = NULL;

	if (!settings_read_file(settings, (const char *)data, size, &error))
		g_assert_cmpuint(g_ascii_strtoull(error->message, NULL, 10), >=, 1);
	for (guint i = 0; !error && i < settings->len; i++) {
		const struct setting *setting = SETTING_AT(settings, i);

		g_assert_nonnull(setting_find_key(setting, NULL));
		g_assert_true(*setting->value && !strpbrk(setting->value, "\r\n"));
		g_assert_true(setting->line >= 1 && setting->line <= size);
	}
	return 0;
}
