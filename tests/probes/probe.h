/* What the programs that run in test containers share. The addresses are those of inside/kit.py. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ECHO_ADDRESS "192.0.2.2"
#define ECHO_ADDRESS6 "2001:db8::2"
enum { ECHO_PORT = 7000, PRIVATE_PORT = 7100 };

#define EXPECT(truth) ((truth) ? (void)0 : err(1, "line %d: %s", __LINE__, #truth))

static inline struct sockaddr_in address_of(const char *ip, uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { inet_addr(ip) } };
}

static inline bool is_on_host(int fd)
{
	enum { NETNS_COOKIE = 71 };
	int fresh = socket(AF_INET, SOCK_STREAM, 0);
	uint64_t ours, theirs;
	socklen_t length = sizeof(ours);

	EXPECT(getsockopt(fresh, SOL_SOCKET, NETNS_COOKIE, &ours, &length) == 0);
	EXPECT(getsockopt(fd, SOL_SOCKET, NETNS_COOKIE, &theirs, &length) == 0);
	close(fresh);
	return ours != theirs;
}

/* Switched under us, and not in the reference container. */
static inline bool is_as_supervised(int fd)
{
	const char *reference = getenv("REFERENCE");

	return is_on_host(fd) == !(reference && !strcmp(reference, "1"));
}
