#pragma once

#include <stdbool.h>

/* The hidden flag of doctor that makes it call trial_run_inside(). */
#define TRIAL_FLAG "inside"

/* Switches a connection in a new container. Returns NULL, or a new string that says why not. */
char *trial_run(bool standalone);
/* The container's side. Returns the exit status. */
int trial_run_inside(void);
