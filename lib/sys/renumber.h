#pragma once

#include <sys/epoll.h>

/* The descriptor numbers that the embedder has given us. Any thread may use them. */
struct numbers;

struct numbers *numbers_new(void);
void numbers_free(struct numbers *numbers);
/* Takes fd, unless it fails. */
int numbers_add(struct numbers *numbers, int fd);

/* epoll_ctl on the file behind fd, as if our descriptor for it had this number. */
int renumbered_epoll_ctl(struct numbers *numbers, int instance, int operation, int fd, int number,
			 struct epoll_event event);
