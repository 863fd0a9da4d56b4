/* What the benchmark's C programs share. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

static inline int must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return (int)result;
}

static inline double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Reads the ADDRESS PORT SECONDS that follow a workload's name. */
static inline bool read_arguments(int argc, char **argv, struct sockaddr_in *target,
				  double *seconds)
{
	if (argc < 5 || inet_pton(AF_INET, argv[2], &target->sin_addr) != 1)
		return false;
	target->sin_family = AF_INET;
	target->sin_port = htons((uint16_t)strtol(argv[3], NULL, 10));
	*seconds = strtod(argv[4], NULL);
	return true;
}
