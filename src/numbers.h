#pragma once

#include "bypass4netns.h"

/* Occupies the low descriptor numbers that are free, so that all later descriptors lie above. */
void numbers_occupy(void);
/* Moves an inherited descriptor above them, and returns its new number. */
int numbers_move_up(int fd);
void numbers_give(struct b4ns_context *context);
