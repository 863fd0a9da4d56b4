#pragma once

#include "switch/sock.h"

struct baselines;

struct baselines *baselines_new(void);
void baselines_free(struct baselines *baselines);

/* Notes that the container sets this option. Returns whether replay knows it. */
bool options_note(struct b4ns_container *container, int level, int name);

/*
 * Copies the options of a socket that has never been connected, but for SO_REUSEADDR and
 * SO_REUSEPORT, which wait until `to` is bound. Returns NULL, or an option that cannot be copied.
 * untimed, unless NULL, learns that there is no SO_SNDTIMEO.
 */
const char *options_replay(struct b4ns_container *container, const struct sock *from, int to,
			   bool *untimed);
void options_replay_reuse(int from, int to);
/* For a host socket that has been used: what the program may have set, as far as it goes. */
void options_replay_used(struct baselines *baselines, const struct sock *from, int to);
