#pragma once

#include <stdbool.h>

/* The hidden flag of doctor that makes it call trial_run_inside() with its value. */
#define TRIAL_FLAG "inside"

struct trial {
	const char *engine; /* "podman", "docker" or "nerdctl"; NULL for b4ns-run */
	bool standalone;    /* for b4ns-run */
	bool connects;	    /* outbound as well; turned off if the host has no address to dial */
};

/* Runs a new container. Returns NULL if it was switched, or a new string that says why not. */
char *trial_run(struct trial *trial);
/* The container's side. Returns the exit status. */
int trial_run_inside(const char *target);
