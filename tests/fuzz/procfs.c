/* The text of fdinfo. */
#include "sys/proc.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	struct epoll_entry entry;
	struct fdinfo info;

	g_assert_true(!procfs_parse_fdinfo(text, &info) || strstr(text, "flags:"));
	g_assert_true(!procfs_parse_epoll_entry(text, &entry) || strstr(text, "sdev:"));
	return 0;
}
