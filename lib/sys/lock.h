/* Locks that are held until the end of the scope. */
#pragma once

#include <glib.h>
#include <pthread.h>

/* Recursive, for callbacks. It is libc's, since ThreadSanitizer cannot see into glib's. */
#define MUTEX_INIT ((pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP)

static inline void mutex_release(pthread_mutex_t **mutex)
{
	if (*mutex)
		pthread_mutex_unlock(*mutex);
}

static inline pthread_mutex_t *mutex_take(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

#define auto_unlock __attribute__((cleanup(mutex_release), unused)) pthread_mutex_t *
#define WITH_LOCK(mutex) auto_unlock G_PASTE(held_, __LINE__) = mutex_take(mutex)
