#pragma once

#include "daemon.h"

/* Serves until it is told to stop. */
void worker_run(struct options *options);
