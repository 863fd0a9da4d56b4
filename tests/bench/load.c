/*
 * The benchmark's TCP workloads. Each timed one prints its operations per second, and in all.
 * With $START, a time of CLOCK_MONOTONIC, it begins then, so that many can begin together.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "measure.h"

enum { CROWD = 10000 };

static struct sockaddr_in target;
static const int on = 1;
static int kept, instance;
static double worst;

static int make_socket(void)
{
	int fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket");

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	return fd;
}

static int dial(int fd)
{
	must(connect(fd, (struct sockaddr *)&target, sizeof(target)), "connect");
	return fd;
}

static int watch(int fd, uint32_t events)
{
	must(epoll_ctl(instance, EPOLL_CTL_ADD, fd, &(struct epoll_event){ events, { .fd = fd } }),
	     "epoll_ctl");
	return fd;
}

/* A reset leaves no TIME_WAIT behind, so a run does not slow the next. */
static void reset(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	close(fd);
}

static int echo_byte(int fd)
{
	char byte = 'x';

	if (write(fd, &byte, 1) != 1 || read(fd, &byte, 1) != 1)
		err(1, "echo");
	return fd;
}

static void start_listening(void)
{
	kept = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
	setsockopt(kept, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	must(bind(kept, (struct sockaddr *)&target, sizeof(target)), "bind");
	must(listen(kept, 4096), "listen");
}

/* Real servers ask who is calling, and a supervisor has to trap the accepts that do. */
static int accept_with_address(void)
{
	struct sockaddr_storage peer;

	return must(accept(kept, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }), "accept");
}

static void serve(void)
{
	struct epoll_event event;
	char data[256];

	start_listening();
	watch(kept, EPOLLIN);
	puts("ready");
	fflush(stdout);
	for (;;) {
		ssize_t length;

		if (epoll_wait(instance, &event, 1, -1) != 1)
			continue;
		if (event.data.fd == kept) {
			watch(accept_with_address(), EPOLLIN);
			continue;
		}
		length = read(event.data.fd, data, sizeof(data));
		if (length <= 0 || write(event.data.fd, data, (size_t)length) != length)
			close(event.data.fd);
	}
}

static void churn(void)
{
	reset(echo_byte(dial(make_socket())));
}

static void time_connection(void)
{
	double start = now(), seconds;

	churn();
	seconds = now() - start;
	worst = seconds > worst ? seconds : worst;
	usleep(2000);
}

/* As nginx does for its upstreams. */
static void churn_registered(void)
{
	reset(echo_byte(dial(watch(make_socket(), EPOLLIN | EPOLLET))));
}

static void gather_crowd(void)
{
	for (int i = 0; i < CROWD; i++)
		watch(dial(make_socket()), EPOLLIN | EPOLLET);
}

static void keep_connection(void)
{
	kept = dial(make_socket());
}

static void hold(void)
{
	puts("ready");
	fflush(stdout);
	for (;;)
		pause();
}

static void gather_descriptors(void)
{
	for (int i = 0; i < CROWD; i++)
		watch(must(eventfd(0, 0), "eventfd"), EPOLLIN);
}

static int make_nonblocking_socket(void)
{
	return must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
}

static int begin_dialling(int fd)
{
	if (connect(fd, (struct sockaddr *)&target, sizeof(target)) < 0 && errno != EINPROGRESS)
		err(1, "connect");
	return fd;
}

/* Takes a socket that is connecting and is watched for EPOLLOUT, as an event loop does. */
static void echo_when_ready(int fd)
{
	struct epoll_event event;
	char byte = 'x';

	must(epoll_wait(instance, &event, 1, -1), "epoll_wait");
	must(write(fd, &byte, 1), "write");
	event.events = EPOLLIN;
	must(epoll_ctl(instance, EPOLL_CTL_MOD, fd, &event), "epoll_ctl");
	must(epoll_wait(instance, &event, 1, -1), "epoll_wait");
	if (read(fd, &byte, 1) != 1)
		err(1, "echo");
	reset(fd);
}

static void churn_level_first(void)
{
	echo_when_ready(begin_dialling(watch(make_nonblocking_socket(), EPOLLOUT)));
}

static void churn_duplicated(void)
{
	int fd = make_nonblocking_socket(), copy = must(dup(fd), "dup");

	echo_when_ready(watch(begin_dialling(fd), EPOLLOUT));
	close(copy);
}

static void round_trip(void)
{
	echo_byte(kept);
}

static void round_trip_with_send(void)
{
	char byte = 'x';

	if (send(kept, &byte, 1, 0) != 1 || recv(kept, &byte, 1, 0) != 1)
		err(1, "echo");
}

/* A filter cannot see whether a sendmsg has an address, so --udp=all traps every one. */
static void round_trip_with_sendmsg(void)
{
	char byte = 'x';
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 }, .msg_iovlen = 1 };

	if (sendmsg(kept, &message, 0) != 1 || recvmsg(kept, &message, 0) != 1)
		err(1, "echo");
}

static void connect_locally(void)
{
	int fd = dial(make_socket()), peer = must(accept(kept, NULL, NULL), "accept");

	reset(fd);
	close(peer);
}

static uint64_t namespace_of(int fd)
{
	uint64_t cookie;
	socklen_t length = sizeof(cookie);

	must(getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &length), "SO_NETNS_COOKIE");
	return cookie;
}

/* Makes one connection, and succeeds if that was switched. */
static void knock(void)
{
	exit(namespace_of(dial(make_socket())) == namespace_of(make_socket()));
}

static void use_file(void)
{
	int fd = must(open("/dev/null", O_RDONLY), "open");

	must(fcntl(fd, F_GETFD), "fcntl");
	close(fd);
}

static void ignore(int signal)
{
	(void)signal;
}

static void start_signals(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore, .sa_flags = SA_RESTART },
		  NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
}

static void *idle(void *unused)
{
	for (;;)
		pause();
	return unused;
}

/* The second thread starts with every signal blocked, so that they all go to the first. */
static void start_thread(void)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_create(&thread, NULL, idle, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static const struct workload {
	const char *name;
	void (*prepare)(void);
	void (*step)(void);
} workloads[] = {
	{ "serve", serve, NULL },
	{ "knock", knock, NULL },
	{ "churn", NULL, churn },
	{ "worst", NULL, time_connection },
	{ "crowded", gather_crowd, churn },
	{ "proxy", gather_crowd, churn_registered },
	{ "large-level", gather_descriptors, churn_level_first },
	{ "large-duplicate", gather_descriptors, churn_duplicated },
	{ "hold", keep_connection, hold },
	{ "hold-crowd", gather_crowd, hold },
	{ "signals", start_signals, churn },
	{ "pingpong", keep_connection, round_trip },
	{ "pingpong-send", keep_connection, round_trip_with_send },
	{ "pingpong-sendmsg", keep_connection, round_trip_with_sendmsg },
	{ "local", start_listening, connect_locally },
	{ "files", NULL, use_file },
	{ 0 },
};

static double await_start(void)
{
	const char *text = getenv("START");
	double start = text ? strtod(text, NULL) : now(), early = start - now();

	if (early > 0)
		usleep((useconds_t)(early * 1e6));
	return start;
}

int main(int argc, char **argv)
{
	const struct workload *workload = workloads;
	struct rlimit limit;
	double start, seconds;
	long count = 0;

	while (argc >= 5 && workload->name && strcmp(workload->name, argv[1]) != 0)
		workload++;
	if (!read_arguments(argc, argv, &target, &seconds) || !workload->name)
		errx(2, "usage: b4ns-load WORKLOAD ADDRESS PORT SECONDS [threaded]");
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	signal(SIGPIPE, SIG_IGN);
	instance = must(epoll_create1(0), "epoll_create1");
	if (argc > 5)
		start_thread();
	if (workload->prepare)
		workload->prepare();

	start = await_start();
	do {
		workload->step();
		count++;
	} while (now() - start < seconds);
	printf("%.3f %ld", (double)count / (now() - start), count);
	if (worst > 0)
		printf(" %.3f", worst * 1e3);
	putchar('\n');
	return 0;
}
