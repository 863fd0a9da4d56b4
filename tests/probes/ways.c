/* A static program that connects out by each call that can, and checks that it was switched. */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe.h"

static void check(int fd, bool must_be_switched)
{
	char echoed[5];

	EXPECT(recv(fd, echoed, sizeof(echoed), MSG_WAITALL) == 5 && !memcmp(echoed, "hello", 5));
	EXPECT(is_as_supervised(fd) || !must_be_switched);
}

static void run(bool must_be_switched)
{
	struct sockaddr_in echo = address_of(ECHO_ADDRESS, ECHO_PORT);
	struct iovec piece = { "hello", 5 };
	struct mmsghdr message = { .msg_hdr = { &echo, sizeof(echo), &piece, 1 } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	EXPECT(connect(fd, (struct sockaddr *)&echo, sizeof(echo)) == 0);
	EXPECT(write(fd, "hello", 5) == 5);
	check(fd, must_be_switched);

	fd = socket(AF_INET, SOCK_STREAM, 0);
	EXPECT(sendmmsg(fd, &message, 1, MSG_FASTOPEN) == 1 && message.msg_len == 5);
	check(fd, must_be_switched);

	/* The kernel ignores the upper half of an int's register, and so must we. */
	fd = socket(AF_INET, SOCK_STREAM, 0);
	EXPECT(syscall(SYS_sendto, fd | ~0xffffffffUL, "hello", 5L, MSG_FASTOPEN | ~0xffffffffUL,
		       &echo, sizeof(echo) | ~0xffffffffUL) == 5);
	check(fd, must_be_switched);
	printf("uid %u\n", geteuid());
	exit(0);
}

static void *outlive(void *leader)
{
	enum { PIDFD_OF_THREAD = 0200 };

	pthread_join(*(pthread_t *)leader, NULL);
	usleep(50000);
	/* Before Linux 6.9 there is no way to such a thread's descriptors. */
	run(syscall(SYS_pidfd_open, gettid(), PIDFD_OF_THREAD) >= 0);
	return NULL;
}

int main(int argc, char **argv)
{
	static pthread_t leader, heir;

	if (argc < 2 || strcmp(argv[1], "leaderless") != 0)
		run(true);
	leader = pthread_self();
	pthread_create(&heir, NULL, outlive, &leader);
	pthread_exit(NULL);
}
