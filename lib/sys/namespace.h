#pragma once

#include "sys/helper.h"

/*
 * Runs work(data) in a helper that is in this network namespace, has every capability there, and
 * shares our descriptors. Its changes to data come back. Returns its result, or a negative errno.
 */
int namespace_run(int namespace, helper_fn work, void *data, size_t size);
