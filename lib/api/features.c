/* What the library needs of the kernel. Each is tried, since versions say little after backports.
 */
#include <glib.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "bypass4netns.h"
#include "sys/fd.h"
#include "sys/kernel.h"

/* Running out of something is not the kernel's lack, and is reported by whatever fails next. */
static bool works(long result)
{
	return result >= 0 || errno == EMFILE || errno == ENFILE || errno == ENOMEM;
}

static bool has_notification(void)
{
	struct seccomp_notif_sizes sizes;

	return works(syscall(SYS_seccomp, SECCOMP_GET_NOTIF_SIZES, 0, &sizes));
}

static bool has_pidfd_getfd(void)
{
	auto_fd self = (int)syscall(SYS_pidfd_open, getpid(), 0);
	auto_fd copy = self < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, self, self, 0);

	return works(copy);
}

static bool has_process_vm_readv(void)
{
	char byte = 0;
	struct iovec place = { &byte, 1 };

	return works(process_vm_readv(getpid(), &place, 1, &place, 1, 0));
}

static bool has_close_range(void)
{
	return works(syscall(SYS_close_range, ~0U, ~0U, 0));
}

/* Younger than SECCOMP_IOCTL_NOTIF_ADDFD, which cannot be tried without loading a filter. */
static bool has_netns_cookie(void)
{
	auto_fd sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	uint64_t cookie;
	socklen_t length = sizeof(cookie);

	return works(sock < 0 ? -1 :
				getsockopt(sock, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &length));
}

static bool has_own_proc(void)
{
	g_autofree char *seen = g_file_read_link("/proc/self", NULL);

	return seen && g_ascii_strtoll(seen, NULL, 10) == getpid();
}

const char *b4ns_missing_feature(void)
{
	static const struct {
		bool (*present)(void);
		const char *name;
	} features[] = {
		{ has_notification,
		  "seccomp user notification (Linux 5.0, CONFIG_SECCOMP_FILTER)" },
		{ has_pidfd_getfd, "pidfd_getfd (Linux 5.6)" },
		{ has_process_vm_readv, "process_vm_readv (CONFIG_CROSS_MEMORY_ATTACH)" },

		{ has_close_range, "close_range (Linux 5.9)" },
		{ has_netns_cookie, "SO_NETNS_COOKIE (Linux 5.14)" },
		{ has_own_proc, "a /proc of this PID namespace" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(features); i++)
		if (!features[i].present())
			return features[i].name;
	return NULL;
}
