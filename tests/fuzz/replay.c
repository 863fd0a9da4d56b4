/* Without libFuzzer: runs each file named, and then seeded mutations of it. */
#include <stdio.h>

#include "fuzz.h"

enum { MUTATIONS = 500 };

int main(int argc, char **argv)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int i = 1; i < argc; i++) {
		g_autofree char *sample = NULL;
		gsize size;

		g_assert_true(g_file_get_contents(argv[i], &sample, &size, NULL));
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
	printf("%d\n", argc - 1);
	return 0;
}
