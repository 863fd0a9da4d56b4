/* Without libFuzzer: runs each file in a folder, and then seeded mutations of it. */
#include <stdio.h>

#include "fuzz.h"

enum { MUTATIONS = 500 };

int main(int argc, char **argv)
{
	g_autoptr(GDir) folder = argc == 2 ? g_dir_open(argv[1], 0, NULL) : NULL;
	int count = 0;

	g_assert_nonnull(folder);
	for (const char *name; (name = g_dir_read_name(folder)); count++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(1);
		g_autofree char *path = g_build_filename(argv[1], name, NULL), *sample = NULL;
		gsize size;

		g_assert_true(g_file_get_contents(path, &sample, &size, NULL));
		LLVMFuzzerTestOneInput((const uint8_t *)sample, size);
		for (int k = 0; size && k < MUTATIONS; k++) {
			gint32 length = k % 4 ? (gint32)size :
						g_rand_int_range(random, 1, (gint32)size + 1);
			g_autofree uint8_t *mutant = g_memdup2(sample, (gsize)length);

			mutant[g_rand_int_range(random, 0, length)] =
				k % 2 ? (uint8_t)g_rand_int(random) :
					mutant[g_rand_int_range(random, 0, length)];
			LLVMFuzzerTestOneInput(mutant, (size_t)length);
		}
	}
	printf("%d\n", count);
	return count == 0;
}
