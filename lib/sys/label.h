#pragma once

#include <stdbool.h>

/* An SELinux context. It is empty where SELinux is off, and then none of these costs a call. */
struct label {
	char text[512];
};

/* These return 0 or a negative errno. */
int label_of_socket(int fd, struct label *label);
/* From a thread's open attr/current. Safe in a helper. */
int label_of_thread(int file, struct label *label);

bool label_is_on(int any_socket);
bool label_equal(const struct label *a, const struct label *b);
/* Whether two sockets have the same label. False if we cannot tell. */
bool label_is_same(int a, int b);

/* As sock_make(). Gives -EACCES if the label cannot be had. Safe in a helper. */
int label_make_socket(const struct label *label, int family, int protocol);
/* The same, with the label of the socket model. */
int label_make_like(int model, int family, int protocol);

/* What a helper needs to take on a thread's context, opened while it still sees our /proc. */
struct transition {
	struct label to;
	int current; /* negative if there is nothing to change */
	bool optional;
};

int label_prepare_transition(struct transition *transition, int proc);
bool label_make_transition(struct transition *transition);
