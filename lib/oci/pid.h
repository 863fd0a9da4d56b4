#pragma once

#include <sys/types.h>

/*
 * Our number for the process that has this one in the PID namespace with this inode, which is ours
 * or below it. Returns 0 if there is none.
 */
pid_t pid_translate(ino_t namespace, pid_t pid);
