#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool filter_is_notify_fd(int fd);
/*
 * Kills the processes under a filter that we cannot serve: pid at once, unless it is 0, and any
 * other at its first trapped call. Takes fd.
 */
void filter_refuse(int fd, pid_t pid);
