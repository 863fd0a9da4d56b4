#pragma once

#include "sockets/inspect.h"

/* The options of new sockets. Any thread may use it. */
struct baselines;

/* What a replay has found among the options. */
struct replayed {
	int options;	  /* that differ from a new socket's */
	bool has_timeout; /* SO_SNDTIMEO */
	bool delays_acks; /* the program holds back the handshake's last ACK itself */
};

struct baselines *baselines_new(void);
void baselines_free(struct baselines *baselines);
/* A container's part. Free it with g_free(). */
struct replays *replays_new(void);

/* Notes that the container sets this option. Returns whether replay knows it. */
bool options_note(struct b4ns_container *container, int level, int name);

/*
 * Copies the options of a socket that has never been connected, but for SO_REUSEADDR and
 * SO_REUSEPORT, which wait until `to` is bound. Returns NULL, or an option that cannot be copied.
 * found may be NULL.
 */
const char *options_replay(struct b4ns_container *container, const struct sock *from, int to,
			   struct replayed *found);
/* Sets on a client what it would have inherited. Returns how many options, or -1 if one fails. */
int options_inherit(struct b4ns_container *container, const struct sock *listener, int client);
void options_replay_reuse(int from, int to);
/* For a host socket that has been used: what the program may have set, as far as it goes. */
void options_replay_used(struct baselines *baselines, const struct sock *from, int to);
