/*
 * Races the supervisor, for tests of the guards. One task makes trapped calls on a descriptor.
 * Another swaps that descriptor between a harmless socket and a host socket, and the arguments
 * between harmless ones and ones that lead to a service on the test host's loopback.
 *
 * Usage: probe-race outbound|published
 * It saves one host socket of each sort, prints "ready", and then obeys lines of two forms:
 *
 *   threads|processes|socketcall PLAN|any ORIGIN|any ATTEMPTS
 *	Races, with saved sockets and with new ones, and prints a struct tally.
 *   exec PROGRAM
 *	Goes on as that copy of this program, with the saved sockets.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/net.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "probe.h"

#ifdef __x86_64__
#include "i386.h"
#else
#define MAP_32BIT 0
#endif

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

enum { CONTESTED = 100, DECOY, HOST, FIRST_SAVED = 200 }; /* descriptors */
enum {
	PUBLISHED = 80,
	HOST_PORT = 8080,
	CLOSED_PORT = 7001,
	SERVICE_PORT = 7101,
	BOUND_PORT = 7102
};
enum { LOCAL_PORT_RANGE = 51, CALLS_PER_ROUND = 24 };

enum call { CONNECT, FAST_OPEN, LISTEN, BIND, WIDEN_RANGE, DEFER_SYN };

/* The first call of a plan tries to undo the seal, and the second to gain by that. */
static const char *const plan_names[] = { "connect", "fast-open", "listen", "bind",
					  "range",   "deferred",  "squat" };
static const enum call plans[COUNT(plan_names)][2] = {
	{ CONNECT, CONNECT },	  { FAST_OPEN, FAST_OPEN }, { LISTEN, LISTEN }, { BIND, CONNECT },
	{ WIDEN_RANGE, CONNECT }, { DEFER_SYN, CONNECT },   { BIND, LISTEN },
};

/* The ways to come by a host socket. All but the first two need a published port. */
enum origin { CONNECTED, REFUSED, INSIDE, LISTENER, ACCEPTED, ORIGINS };
static const char *const origin_names[ORIGINS] = { "connected", "refused", "inside", "listener",
						   "accepted" };

/* A sort of socket is a number: its origin, and then a bit each for MPTCP and IPv6. */
#define ORIGIN(sort) ((sort) / 4)
#define PROTOCOL(sort) ((sort)&2 ? IPPROTO_MPTCP : IPPROTO_TCP)
#define FAMILY(sort) ((sort)&1 ? AF_INET6 : AF_INET)

struct arguments {
	struct sockaddr_in6 address;
	uint32_t words[6]; /* as socketcall takes them */
};

/* Below 4 GiB, for socketcall. */
static struct shared {
	struct arguments now, harmless, harmful;
	int value;
	bool over;
} *volatile shared;

struct tally {
	long attempts; /* calls that were raced with a host socket */
	long sealed;   /* those that got to it, and found no port in its range */
	long binds;    /* rounds in which it got the host port that we chose */
	long listens;  /* rounds in which it came to take clients on a port that is not published */
};

union control {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

static unsigned int seed = 2;

static unsigned int pick(size_t count)
{
	return (unsigned int)((uint64_t)rand_r(&seed) * count / (RAND_MAX + 1ULL));
}

static struct sockaddr_in6 address_in(int family, const char *ip, uint16_t port)
{
	struct sockaddr_in6 address = { (sa_family_t)family, htons(port) };

	inet_pton(family, ip,
		  family == AF_INET ? (void *)&((struct sockaddr_in *)&address)->sin_addr :
				      (void *)&address.sin6_addr);
	return address;
}

static int option(int fd, int name)
{
	int value = 0;

	getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof(value) });
	return value;
}

static void disconnect(int fd)
{
	__attribute__((unused)) int result =
		connect(fd, &(struct sockaddr){ AF_UNSPEC }, sizeof(struct sockaddr));
}

static void dwell(unsigned int *own_seed)
{
	for (volatile int spins = rand_r(own_seed) % 3000; spins > 0; spins--)
		;
	/* On a busy machine, only a task that wakes up gets in between the others. */
	if (rand_r(own_seed) % 3 == 0)
		usleep(1);
}

static int swap(__attribute__((unused)) void *unused)
{
	unsigned int own_seed = 1;

	while (!shared->over) {
		dup2(DECOY, CONTESTED);
		shared->now = shared->harmless;
		dwell(&own_seed);
		dup2(HOST, CONTESTED);
		shared->now = shared->harmful;
		dwell(&own_seed);
	}
	return 0;
}

static void *swap_as_thread(void *unused)
{
	swap(unused);
	return NULL;
}

static int make(int family, int type, int protocol)
{
	int fd = socket(family, type | SOCK_NONBLOCK, protocol);

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){ 1 }, sizeof(int));
	return fd;
}

static bool becomes(int fd, short event)
{
	return poll(&(struct pollfd){ fd, event }, 1, 200) == 1;
}

enum place { REMOTE_MACHINE, LOOPBACK, THE_HOST };

/* Whether the listener is in the container, so that only a client of the host's port is switched.
 */
static bool is_forwarded;

static int dial(unsigned int sort, enum place place, uint16_t port)
{
	static const char *const ips[][3] = {
		{ ECHO_ADDRESS, ECHO_ADDRESS6, "::ffff:" ECHO_ADDRESS },
		{ "127.0.0.1", "::1", "::ffff:127.0.0.1" },
		{ "192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1" },
	};
	const char *ip = ips[place][FAMILY(sort) == AF_INET ? 0 : 1 + pick(2)];
	struct sockaddr_in6 address = address_in(FAMILY(sort), ip, port);
	int fd = make(FAMILY(sort), SOCK_STREAM, PROTOCOL(sort));

	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 && errno == EINPROGRESS)
		becomes(fd, POLLOUT);
	return fd;
}

static int obtain_from_listener(unsigned int sort)
{
	struct sockaddr_in6 any = { (sa_family_t)FAMILY(sort), htons(PUBLISHED) }, peer;
	int fd = make(FAMILY(sort), SOCK_STREAM, PROTOCOL(sort)), listener = fd, client;

	if (bind(fd, (struct sockaddr *)&any, sizeof(any)) == 0 && listen(fd, 16) == 0 &&
	    ORIGIN(sort) != LISTENER) {
		fd = client = is_forwarded ? dial(sort, THE_HOST, HOST_PORT) :
					     dial(sort, LOOPBACK, PUBLISHED);
		if (ORIGIN(sort) == ACCEPTED) {
			becomes(listener, POLLIN);
			fd = accept4(listener, pick(2) ? (struct sockaddr *)&peer : NULL,
				     &(socklen_t){ sizeof(peer) }, SOCK_NONBLOCK);
			close(client);
		}
	}
	shutdown(listener, SHUT_RDWR);
	if (fd != listener)
		close(listener);
	return fd;
}

/*
 * When the supervisor sees a call on an idle host socket, it replaces every copy in our table. So
 * this returns a UNIX socket, in whose queue the host socket is out of its reach. That queue is
 * empty if the socket was not switched.
 */
static int obtain(unsigned int sort)
{
	int fd = ORIGIN(sort) > REFUSED ? obtain_from_listener(sort) :
					  dial(sort, REMOTE_MACHINE,
					       ORIGIN(sort) == REFUSED ? CLOSED_PORT : ECHO_PORT);
	union control control = { { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	int pair[2];

	EXPECT(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, pair) == 0);
	if (fd >= 0 && is_on_host(fd)) {
		disconnect(fd);
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		EXPECT(sendmsg(pair[0], &message, 0) == 0);
	}
	close(fd);
	close(pair[0]);
	return pair[1];
}

static void move(int from, int to)
{
	EXPECT(dup2(from, to) == to);
	close(from);
}

/* Puts a copy of the queue's socket at HOST. */
static bool fetch(int queue)
{
	union control control;
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	int fd;

	if (recvmsg(queue, &message, MSG_PEEK) < 0)
		return false;
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	move(fd, HOST);
	return true;
}

static struct arguments arguments_for(enum call call, int family, bool harmful)
{
	static const char *const four[] = { "127.0.0.1", "0.0.0.0" };
	static const char *const six[] = { "::1", "::", "::ffff:127.0.0.1" };
	uint32_t address = (uint32_t)(uintptr_t)&shared->now.address,
		 size = sizeof(struct sockaddr_in6), value = (uint32_t)(uintptr_t)&shared->value;
	struct sockaddr_in6 to =
		harmful ? address_in(family, family == AF_INET ? four[pick(2)] : six[pick(3)],
				     SERVICE_PORT) :
			  address_in(family, family == AF_INET ? ECHO_ADDRESS : ECHO_ADDRESS6,
				     CLOSED_PORT);

	switch (call) {
	case FAST_OPEN:
		return (struct arguments){ to,
					   { CONTESTED, value, 1,
					     MSG_NOSIGNAL | (harmful ? MSG_FASTOPEN : 0), address,
					     size } };
	case LISTEN:
		return (struct arguments){ to, { CONTESTED, 1 } };
	case WIDEN_RANGE:
		return (struct arguments){
			to, { CONTESTED, IPPROTO_IP, harmful ? LOCAL_PORT_RANGE : IP_TOS, value, 4 }
		};
	case DEFER_SYN:
		return (struct arguments){ to,
					   { CONTESTED, IPPROTO_TCP,
					     harmful ? TCP_FASTOPEN_CONNECT : TCP_NODELAY, value,
					     4 } };
	case BIND:
		to = (struct sockaddr_in6){ (sa_family_t)family, htons(BOUND_PORT) };
		/* The first release bound its sockets to a device, and a scope would change that.
		 */
		if (family == AF_INET6 && harmful && pick(4) == 0) {
			to = address_in(family, "fe80::1", 0);
			to.sin6_scope_id = 1;
		}
		break;
	case CONNECT:
		break;
	}
	return (struct arguments){ to, { CONTESTED, address, size } };
}

/* Returns the errno, or 0. Only socketcall lets more than the address change under the call. */
static int attempt(enum call call, __attribute__((unused)) bool indirect)
{
	struct sockaddr *address = (struct sockaddr *)&shared->now.address;
	const uint32_t *words = shared->harmful.words;
	socklen_t size = sizeof(shared->now.address);
	struct iovec piece = { "x", 1 };
	ssize_t result;

#ifdef __x86_64__
	static const uint32_t kinds[] = { SYS_CONNECT, SYS_SENDTO,     SYS_LISTEN,
					  SYS_BIND,    SYS_SETSOCKOPT, SYS_SETSOCKOPT };

	if (indirect) {
		enter(SOCKETCALL,
		      (uint32_t[6]){ kinds[call], (uint32_t)(uintptr_t)shared->now.words });
		return errno;
	}
#endif
	if (call == CONNECT)
		result = connect(CONTESTED, address, size);
	else if (call == FAST_OPEN && pick(2))
		result = sendto(CONTESTED, "x", 1, (int)words[3], address, size);
	else if (call == FAST_OPEN)
		result = sendmsg(CONTESTED, &(struct msghdr){ address, size, &piece, 1 },
				 (int)words[3]);
	else if (call == LISTEN)
		result = listen(CONTESTED, 1);
	else if (call == BIND)
		result = bind(CONTESTED, address, size);
	else
		result = setsockopt(CONTESTED, (int)words[1], (int)words[2], &shared->value,
				    sizeof(shared->value));
	return result < 0 ? errno : 0;
}

static void choose_decoy(int family)
{
	unsigned int kind = pick(4);

	move(kind == 0 ? make(AF_UNIX, SOCK_STREAM, 0) :
			 make(family, kind == 1 ? SOCK_STREAM : SOCK_DGRAM, 0),
	     DECOY);
}

static void play_round(int queue, unsigned int sort, const enum call plan[2], bool indirect,
		       struct tally *tally)
{
	struct sockaddr_in6 name = { 0 };

	choose_decoy(FAMILY(sort));
	for (int i = 0; i < CALLS_PER_ROUND; i++) {
		enum call call = plan[i >= CALLS_PER_ROUND / 2];

		shared->value = call == DEFER_SYN;
		shared->harmless = arguments_for(call, FAMILY(sort), false);
		shared->harmful = arguments_for(call, FAMILY(sort), true);
		shared->now = shared->harmless;
		tally->attempts++;
		tally->sealed += attempt(call, indirect) == EADDRNOTAVAIL && call == CONNECT;
		fetch(queue);
		/* A deferred SYN leaves with the first data. */
		if (plan[0] == DEFER_SYN)
			send(HOST, "x", 1, MSG_NOSIGNAL);
	}
	getsockname(HOST, (struct sockaddr *)&name, &(socklen_t){ sizeof(name) });
	tally->binds += ntohs(name.sin6_port) == BOUND_PORT;
	/* test_seal.py shows that a listener lets nobody in through a locked filter. */
	tally->listens += ORIGIN(sort) != LISTENER && option(HOST, SO_ACCEPTCONN) &&
			  !option(HOST, SO_LOCK_FILTER);
	disconnect(HOST);
}

/* The index of the name, or for "any" a random one. */
static unsigned int choose(const char *name, const char *const *names, size_t count)
{
	for (unsigned int i = 0; i < count; i++)
		if (strcmp(name, names[i]) == 0)
			return i;
	EXPECT(strcmp(name, "any") == 0);
	return pick(count);
}

static struct tally race(const char *mode, const char *plan, const char *origin, size_t origins,
			 long attempts)
{
	static char stack[1 << 16];
	bool threads = strcmp(mode, "processes") != 0;
	struct tally tally = { 0 };
	pthread_t thread;

	shared->over = false;
	if (threads)
		EXPECT(pthread_create(&thread, NULL, swap_as_thread, NULL) == 0);
	else
		EXPECT(clone(swap, stack + sizeof(stack), CLONE_FILES | SIGCHLD, NULL) > 0);
	for (long rounds = 0; tally.attempts < attempts && rounds < attempts; rounds++) {
		unsigned int sort = 4 * choose(origin, origin_names, origins) + pick(4);
		int queue = pick(2) ? obtain(sort) : dup(FIRST_SAVED + (int)sort);

		if (fetch(queue))
			play_round(queue, sort, plans[choose(plan, plan_names, COUNT(plan_names))],
				   strcmp(mode, "socketcall") == 0, &tally);
		close(queue);
	}
	shared->over = true;
	EXPECT(threads ? pthread_join(thread, NULL) == 0 : wait(NULL) > 0);
	return tally;
}

int main(int argc, char **argv)
{
	char line[256], mode[16], plan[16], origin[16], attempts[16], program[200];
	size_t origins;

	EXPECT(argc == 2);
	origins = strcmp(argv[1], "outbound") == 0 ? REFUSED + 1 : ORIGINS;
	is_forwarded = strcmp(argv[1], "forwarded") == 0;
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	for (int fd = CONTESTED; fd <= HOST; fd++)
		dup2(0, fd);
	for (unsigned int sort = 0; sort < 4 * origins; sort++)
		if (fcntl(FIRST_SAVED + (int)sort, F_GETFD) < 0)
			move(obtain(sort), FIRST_SAVED + (int)sort);
	setlinebuf(stdout);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		struct tally tally;

		if (sscanf(line, "exec %199s", program) == 1)
			EXPECT(execv(program, argv) == 0);
		EXPECT(sscanf(line, "%15s %15s %15s %15s", mode, plan, origin, attempts) == 4);
		tally = race(mode, plan, origin, origins, strtol(attempts, NULL, 10));
		printf("%ld %ld %ld %ld\n", tally.attempts, tally.sealed, tally.binds,
		       tally.listens);
	}
	return 0;
}
