/*
 * Linked into a daemon with --wrap, this removes the guard that UNGUARD names. It exists to show
 * that the race test would notice.
 */
#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
bool __real_container_is_strict(const void *container);
bool __wrap_container_is_strict(const void *container);
int __real_sock_set_int(int fd, int level, int name, int value);
int __wrap_sock_set_int(int fd, int level, int name, int value);

static bool is_removed(const char *guard)
{
	return g_strcmp0(g_getenv("UNGUARD"), guard) == 0;
}

bool __wrap_container_is_strict(const void *container)
{
	return !is_removed("strictness") && __real_container_is_strict(container);
}

int __wrap_sock_set_int(int fd, int level, int name, int value)
{
	if (level == SOL_SOCKET && name == SO_BINDTOIFINDEX && is_removed("pin"))
		return 0;
	return __real_sock_set_int(fd, level, name, value);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
