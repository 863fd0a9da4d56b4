/*
 * A link with a delay, for kernels without netem. It makes two tap devices, and passes each frame
 * from one to the other after so many microseconds.
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "measure.h"

enum { FRAMES = 1024, FRAME_SIZE = 1536 };

struct frame {
	double due;
	size_t length;
	char data[FRAME_SIZE];
};

struct direction {
	int from, to;
	size_t taken, passed;
	struct frame frames[FRAMES];
};

static double delay;

static int make_tap(const char *name)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI };
	int fd = must(open("/dev/net/tun", O_RDWR), "/dev/net/tun");

	strncpy(request.ifr_name, name, sizeof(request.ifr_name) - 1);
	must(ioctl(fd, TUNSETIFF, &request), name);
	return fd;
}

/* Waits for a frame, but not beyond the time at which the oldest is due. */
static void take(struct direction *line)
{
	struct frame *next = &line->frames[line->taken % FRAMES];
	size_t held = line->taken - line->passed;
	double left = line->frames[line->passed % FRAMES].due - now();
	struct timespec limit = { .tv_nsec = left > 0 ? (long)(left * 1e9) : 0 };
	struct pollfd tap = { .fd = held < FRAMES ? line->from : -1, .events = POLLIN };

	if (ppoll(&tap, 1, held ? &limit : NULL, NULL) != 1)
		return;
	next->length = (size_t)must(read(line->from, next->data, sizeof(next->data)), "read");
	next->due = now() + delay;
	line->taken++;
}

static void *carry(void *data)
{
	struct direction *line = data;

	for (;;) {
		const struct frame *oldest = &line->frames[line->passed % FRAMES];

		if (line->passed == line->taken || oldest->due > now()) {
			take(line);
			continue;
		}
		if (write(line->to, oldest->data, oldest->length) < 0)
			warn("a frame is lost");
		line->passed++;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static struct direction out, back;
	pthread_t thread;

	delay = argc == 4 ? strtod(argv[3], NULL) / 1e6 : 0;
	if (!(delay > 0 && delay < 1))
		errx(2, "usage: probe-delay DEVICE DEVICE MICROSECONDS");
	out.from = back.to = make_tap(argv[1]);
	out.to = back.from = make_tap(argv[2]);
	prctl(PR_SET_TIMERSLACK, 1UL);
	if (pthread_create(&thread, NULL, carry, &back) != 0)
		errx(1, "cannot start a thread");
	puts("ready");
	fflush(stdout);
	carry(&out);
}
