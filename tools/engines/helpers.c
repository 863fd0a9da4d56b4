/* The programs that our wrappers stand in for. The set-up leaves a link to each. */
#include "helpers.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

static bool is_another(const char *path)
{
	g_autofree char *real = path ? realpath(path, NULL) : NULL;

	return real && g_file_test(real, G_FILE_TEST_IS_REGULAR) &&
	       !g_str_has_suffix(real, "/b4ns-hook");
}

char *helpers_find(const char *name, const GPtrArray *first, const char *podman, const char *last)
{
	static const char *const usual[] = { "$BINDIR/../libexec/podman", "$BINDIR/../lib/podman" };
	g_autofree char *real = podman ? realpath(podman, NULL) : NULL;
	g_autofree char *beside = g_path_get_dirname(real ? real : "/usr/bin/podman");
	g_autoptr(GPtrArray) folders = g_ptr_array_new();
	g_autofree char *on_path = g_find_program_in_path(name);

	if (first)
		g_ptr_array_extend(folders, (GPtrArray *)first, NULL, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(usual); i++)
		g_ptr_array_add(folders, (void *)usual[i]);
	if (last)
		g_ptr_array_add(folders, (void *)last);
	for (guint i = 0; i < folders->len; i++) {
		g_autoptr(GString) path = g_string_new(folders->pdata[i]);

		g_string_replace(path, "$BINDIR", beside, 1);
		g_string_append_printf(path, "/%s", name);
		if (is_another(path->str))
			return g_canonicalize_filename(path->str, NULL);
	}
	return is_another(on_path) ? g_steal_pointer(&on_path) : NULL;
}

char *helpers_find_wrapped(const char *name)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	g_autofree char *ours = g_path_get_dirname((const char *)getauxval(AT_EXECFN));
	g_autofree char *link = g_build_filename(ours, HELPERS_WRAPPED, name, NULL);
	g_autofree char *podman = g_strdup_printf("/proc/%d/exe", getppid());
	g_autofree char *noted = g_file_read_link(link, NULL);

	/* An upgrade may have moved it. */
	return is_another(noted) ? g_steal_pointer(&noted) : helpers_find(name, NULL, podman, NULL);
}
