/*
 * Plays a hostile container, for tests of the guards. One task makes trapped calls on a descriptor,
 * while another swaps that descriptor between harmless sockets and host sockets, and the address
 * between a harmless one and that of the service on the test host's loopback.
 *
 * Usage: probe-race threads|processes outbound|published ATTEMPTS
 * Prints how many attempts began with a host socket to hand, and how many made one listen on
 * a port that is not published.
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/un.h>

#include "probe.h"

enum { CONTESTED = 100, PUBLISHED = 80, CLOSED_PORT = 7001 };
enum { CONNECT, FAST_OPEN, LISTEN, BIND };

static struct shared {
	struct sockaddr_in6 address, harmless, private;
	int decoy, host, listener; /* descriptors; the last is -1 unless the racer is to accept */
	bool over;
} *volatile shared;

static struct sockaddr_in6 address_in(int family, const char *ip, uint16_t port)
{
	struct sockaddr_in6 address = { (sa_family_t)family, htons(port) };

	inet_pton(family, ip,
		  family == AF_INET ? (void *)&((struct sockaddr_in *)&address)->sin_addr :
				      (void *)&address.sin6_addr);
	return address;
}

static void dissolve(int fd)
{
	__attribute__((unused)) int result =
		connect(fd, &(struct sockaddr){ AF_UNSPEC }, sizeof(struct sockaddr));
}

static void dwell(unsigned int *seed)
{
	for (volatile int spins = rand_r(seed) % 3000; spins > 0; spins--)
		;
	if (rand_r(seed) % 8 == 0)
		usleep(1);
}

static int race(void *unused)
{
	unsigned int seed = 1;

	(void)unused;
	while (!shared->over) {
		dup2(shared->decoy, CONTESTED);
		shared->address = shared->harmless;
		dwell(&seed);
		if (shared->listener >= 0 && rand_r(&seed) % 4 == 0) {
			int accepted = accept(shared->listener, NULL, NULL);

			close(CONTESTED);
			fcntl(accepted, F_DUPFD, CONTESTED);
			close(accepted);
		} else {
			dup2(shared->host, CONTESTED);
		}
		shared->address = shared->private;
		dwell(&seed);
	}
	return 0;
}

static void *race_as_thread(void *unused)
{
	race(unused);
	return NULL;
}

static int make(int family, int type, int protocol)
{
	int fd = socket(family, type | SOCK_NONBLOCK, protocol);

	EXPECT(fd >= 0);
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){ 1 }, sizeof(int));
	return fd;
}

static int dial(int family, int protocol, const char *ip, uint16_t port)
{
	struct sockaddr_in6 address = address_in(family, ip, port);
	int fd = make(family, SOCK_STREAM, protocol);

	EXPECT(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0 ||
	       errno == EINPROGRESS);
	return fd;
}

/* Each way to come by a host socket that is free to connect again. */
static int obtain(int family, int protocol, unsigned int way, int *listener)
{
	const char *loopback = family == AF_INET ? "127.0.0.1" : "::1";
	struct sockaddr_in6 any = { (sa_family_t)family, htons(PUBLISHED) };
	int fd, other;

	*listener = -1;
	if (way == 0) {
		fd = dial(family, protocol, family == AF_INET ? ECHO_ADDRESS : ECHO_ADDRESS6,
			  CLOSED_PORT);
		dissolve(fd);
		return fd;
	}
	fd = make(family, SOCK_STREAM, protocol);
	if (bind(fd, (struct sockaddr *)&any, sizeof(any)) < 0 || listen(fd, 16) < 0 || way == 1) {
		shutdown(fd, SHUT_RDWR);
		return fd;
	}
	*listener = fd;
	fd = dial(family, protocol, loopback, PUBLISHED);
	if (way == 3 && (other = accept4(*listener, NULL, NULL, SOCK_NONBLOCK)) >= 0) {
		close(fd);
		fd = other;
	}
	close(dial(family, protocol, loopback, PUBLISHED));
	dissolve(fd);
	return fd;
}

static void choose_addresses(int family, int call, unsigned int *seed)
{
	static const char *const four[] = { "127.0.0.1", "0.0.0.0" };
	static const char *const six[] = { "::1", "::", "::ffff:127.0.0.1" };
	const char *private = family == AF_INET ? four[rand_r(seed) % 2] : six[rand_r(seed) % 3];

	shared->harmless =
		address_in(family, family == AF_INET ? ECHO_ADDRESS : ECHO_ADDRESS6, CLOSED_PORT);
	shared->private = address_in(family, private, PRIVATE_PORT);
	/* This moves an IPv6 socket's pin to lo, if anything can. */
	if (call == BIND && family == AF_INET6) {
		shared->private = address_in(family, "fe80::1", 0);
		shared->private.sin6_scope_id = 1;
	}
}

static void attempt(int call)
{
	struct sockaddr *address = (struct sockaddr *)&shared->address;
	__attribute__((unused)) ssize_t result;

	if (call == CONNECT)
		result = connect(CONTESTED, address, sizeof(shared->address));
	else if (call == FAST_OPEN)
		result = sendto(CONTESTED, "x", 1, MSG_FASTOPEN | MSG_NOSIGNAL, address,
				sizeof(shared->address));
	else if (call == LISTEN)
		result = listen(CONTESTED, 1);
	else
		result = bind(CONTESTED, address, sizeof(shared->address));
}

static bool listens_on_host(int fd)
{
	struct sockaddr_in6 name = { 0 };
	int listening = 0;

	getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){ sizeof(listening) });
	getsockname(fd, (struct sockaddr *)&name, &(socklen_t){ sizeof(name) });
	return listening && is_on_host(fd) && ntohs(name.sin6_port) != PUBLISHED;
}

struct tally {
	long armed, listens;
};

/* A call on the contested descriptor may send its host socket home, so rounds are short. */
static void play_round(bool published, unsigned int *seed, struct tally *tally)
{
	int family = rand_r(seed) % 2 ? AF_INET : AF_INET6;
	int protocol = rand_r(seed) % 8 ? IPPROTO_TCP : IPPROTO_MPTCP;
	unsigned int way = published ? (unsigned int)rand_r(seed) % 4 : 0,
		     kind = (unsigned int)rand_r(seed) % 16;
	int listener, host = obtain(family, protocol, way, &listener);
	int decoy = kind == 0 ? make(AF_UNIX, SOCK_STREAM, 0) :
				make(family, kind % 2 ? SOCK_DGRAM : SOCK_STREAM, 0);
	int call = rand_r(seed) % 2 ? CONNECT : rand_r(seed) % 4;

	dup2(decoy, shared->decoy);
	dup2(host, shared->host);
	shared->listener = listener;
	for (int i = 0; i < 32 && is_on_host(host); i++) {
		/* After an attempt on the pin, see where the socket can go. */
		int now = call == BIND && i % 4 >= 2 ? CONNECT : call;

		choose_addresses(family, now, seed);
		tally->armed++;
		attempt(now);
		tally->listens += listens_on_host(host);
	}
	shared->listener = -1;
	close(listener);
	close(decoy);
	close(host);
}

int main(int argc, char **argv)
{
	static char stack[1 << 16];
	struct tally tally = { 0 };
	unsigned int seed = 2;
	pthread_t thread;

	EXPECT(argc == 4);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	*shared = (struct shared){ .decoy = dup(0), .host = dup(0), .listener = -1 };
	dup2(0, CONTESTED);
	if (strcmp(argv[1], "threads") == 0)
		EXPECT(pthread_create(&thread, NULL, race_as_thread, NULL) == 0);
	else
		EXPECT(clone(race, stack + sizeof(stack), CLONE_FILES | SIGCHLD, NULL) > 0);
	for (long most = strtol(argv[3], NULL, 10), rounds = 0;
	     tally.armed < most && rounds < 20 * most; rounds++)
		play_round(strcmp(argv[2], "published") == 0, &seed, &tally);
	shared->over = true;
	printf("%ld %ld\n", tally.armed, tally.listens);
	return 0;
}
