/* What we use of glibc's that musl lacks. meson puts this before every file, for that libc only. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif
#ifndef SO_RCVTIMEO_NEW
#define SO_RCVTIMEO_NEW 66
#define SO_SNDTIMEO_NEW 67
#endif
#ifndef ACCESSPERMS
#define ACCESSPERMS 0777
#endif
#define __X32_SYSCALL_BIT 0x40000000
#define TCP_MSS_DEFAULT 536U

#define closefrom(first) syscall(SYS_close_range, first, ~0U, 0)

#define TEMP_FAILURE_RETRY(call)                                 \
	({                                                       \
		long retried;                                    \
		while ((retried = (call)) < 0 && errno == EINTR) \
			;                                        \
		retried;                                         \
	})

#define PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP make_recursive_mutex()

static inline pthread_mutex_t make_recursive_mutex(void)
{
	pthread_mutexattr_t recursive;
	pthread_mutex_t mutex;

	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&mutex, &recursive);
	return mutex;
}

/* meson lists the names. Where a number has two, glibc gives the other one. */
static inline const char *strerrorname_np(int number)
{
#define X(name)                                                                  \
	if (number == (name) && !strstr("EWOULDBLOCK EDEADLOCK ENOTSUP", #name)) \
		return #name;
	ERRNO_NAMES
#undef X
	return NULL;
}
