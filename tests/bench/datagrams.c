/*
 * The benchmark's UDP workloads. One end sends as fast as it can, and the other counts: what was
 * dropped on the way is not in the rate. Prints datagrams per second, and in all.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

#include "measure.h"

enum { SIZE = 1200, RETRY_MS = 20 };

struct tally {
	long count;
	double first, last;
};

static struct datagram {
	enum kind { DATA, RESET, REPORT, FLOOD } kind;
	union {
		struct tally tally; /* in the answer to REPORT */
		double seconds;	    /* with FLOOD */
		char padding[SIZE - sizeof(double)];
	};
} datagram;

static struct sockaddr_in peer;
static bool connected;
static int fd;

/* A full queue is a drop like any other. */
static void put(enum kind kind)
{
	datagram.kind = kind;
	if (sendto(fd, &datagram, sizeof(datagram), 0, connected ? NULL : (struct sockaddr *)&peer,
		   connected ? 0 : sizeof(peer)) < 0 &&
	    errno != ENOBUFS)
		err(1, "sendto");
}

static bool take(void)
{
	return recv(fd, &datagram, sizeof(datagram), 0) == sizeof(datagram);
}

static void count(struct tally *tally)
{
	tally->last = now();
	if (!tally->count++)
		tally->first = tally->last;
}

static void flood(double seconds)
{
	for (double end = now() + seconds; now() < end;)
		put(DATA);
}

static void serve(void)
{
	struct tally tally = { 0 };

	must(bind(fd, (struct sockaddr *)&peer, sizeof(peer)), "bind");
	puts("ready");
	fflush(stdout);
	for (;;) {
		socklen_t length = sizeof(peer);

		must(recvfrom(fd, &datagram, sizeof(datagram), 0, (struct sockaddr *)&peer,
			      &length),
		     "recvfrom");
		switch (datagram.kind) {
		case DATA:
			count(&tally);
			break;
		case FLOOD:
			flood(datagram.seconds);
			break;
		case RESET:
			tally = (struct tally){ 0 };
			put(RESET);
			break;
		case REPORT:
			datagram.tally = tally;
			put(REPORT);
		}
	}
}

/* The question or its answer may be dropped too. The caller of this program has the time limit. */
static void ask(enum kind kind)
{
	for (;;) {
		put(kind);
		while (take())
			if (datagram.kind == kind)
				return;
	}
}

static struct tally send_for(double seconds)
{
	flood(seconds);
	ask(REPORT);
	return datagram.tally;
}

static struct tally receive_for(double seconds)
{
	struct tally tally = { 0 };

	datagram.seconds = seconds;
	put(FLOOD);
	while (!tally.count || now() - tally.first < seconds)
		if (take() && datagram.kind == DATA)
			count(&tally);
	return tally;
}

static const struct workload {
	const char *name;
	bool connects;
	struct tally (*run)(double seconds);
} workloads[] = {
	{ "serve", false, NULL },
	{ "send", true, send_for },
	{ "sendto", false, send_for },
	{ "receive", true, receive_for },
	{ 0 },
};

int main(int argc, char **argv)
{
	const struct workload *workload = workloads;
	struct timeval patience = { .tv_usec = RETRY_MS * 1000 };
	struct tally tally;
	double seconds;

	while (argc > 1 && workload->name && strcmp(workload->name, argv[1]) != 0)
		workload++;
	if (!read_arguments(argc, argv, &peer, &seconds) || !workload->name)
		errx(2, "usage: probe-datagrams serve|send|sendto|receive ADDRESS PORT SECONDS");
	fd = must(socket(AF_INET, SOCK_DGRAM, 0), "socket");
	if (!workload->run)
		serve();
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	connected = workload->connects;
	if (connected)
		must(connect(fd, (struct sockaddr *)&peer, sizeof(peer)), "connect");
	ask(RESET);
	tally = workload->run(seconds);
	/* A path that went silent half way is charged for the whole time. */
	if (tally.last - tally.first > seconds)
		seconds = tally.last - tally.first;
	printf("%.0f %ld\n", (double)tally.count / seconds, tally.count);
	return 0;
}
