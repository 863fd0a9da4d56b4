/*
 * For tests of the public API, as an embedder uses it. The process makes a "host" of its own, whose
 * address 192.0.2.1 is outside for each container, and gives those a veth.
 */
#pragma once

#include <errno.h>
#include <glib.h>
#include <linux/seccomp.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../probes/probe.h"
#include "bypass4netns.h"

#define OUTSIDE "192.0.2.1"

struct rig {
	struct b4ns_context *context;
	struct b4ns_config *config;
	struct b4ns_container *container;
	pid_t pid;
	int link, notify_fd;
	bool manual;
	int events[3], foreign;
};

void make_host(void);
void shell(const char *script);
int listen_on(const char *ip, uint16_t port);
/* Returns the socket, or a negative errno. */
int dial(const char *ip, uint16_t port);

void set_up(struct rig *rig, const void *data);
void tear_down(struct rig *rig, const void *data);

/* Makes and attaches a container, whose program waits for finish(). */
void start(struct rig *rig, void (*program)(void));
/* Serves until the program's end. It then keeps its sockets until tear_down(). */
void finish(struct rig *rig);
void run(struct rig *rig, void (*program)(void));
