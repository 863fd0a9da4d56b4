#pragma once

#include "task.h"

/* Each describes the arguments of the task's call in a new string, or returns NULL. */
char *detail_address(const struct task *task);
char *detail_option(const struct task *task);
char *detail_fcntl(const struct task *task);
char *detail_ioctl(const struct task *task);
char *detail_epoll(const struct task *task);
char *detail_shutdown(const struct task *task);
/* Once accept has returned. */
char *detail_client(const struct task *task);
