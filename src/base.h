#pragma once

#include "daemon.h"

struct base;

/* Checks the flags, and the config file if asked to. Reserves nothing, and exits on failure. */
void base_check(const struct options *options, bool with_file);
/*
 * Gives the daemon its settings and its config. Takes text_fd, which has the file as it was when it
 * was last good, or is -1. A fallback worker uses that in any case, and never exits.
 */
struct base *base_new(struct daemon *daemon, int text_fd, bool is_fallback);
/* Returns whether there is a cluster. Not before the descriptor holder is forked. */
bool base_start_cluster(struct base *base);
/* Reads the file again. If it is bad, says so and changes nothing. */
void base_reload(struct base *base);
void base_free(struct base *base);
