/*
 * SELinux's labels. A socket has its maker's label for life, and an accepted one its listener's.
 * A confined program may not connect, bind or listen with a socket of ours, and the policy's port
 * rules go by the socket's label. So a socket that we make for a program must have the program's.
 */
#include "sys/label.h"

#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "sys/fd.h"
#include "sys/sock.h"

/* A policy is loaded at boot or never. */
static _Atomic enum { UNKNOWN, OFF, ON } selinux;

static int end_text(struct label *label, int length)
{
	label->text[MAX(length, 0)] = '\0';
	return MIN(length, 0);
}

int label_of_socket(int fd, struct label *label)
{
	int length;

	if (selinux == OFF)
		return end_text(label, 0);
	length = or_errno(fgetxattr(fd, "security.selinux", label->text, sizeof(label->text) - 1));
	if (selinux == UNKNOWN && length != -EBADF && length != -ENOMEM)
		selinux =
			length == -EOPNOTSUPP || length == -ENODATA || length == -ENOSYS ? OFF : ON;
	return end_text(label, selinux == OFF ? 0 : length);
}

int label_of_thread(int file, struct label *label)
{
	return end_text(label, or_errno(pread(file, label->text, sizeof(label->text) - 1, 0)));
}

bool label_is_on(int any_socket)
{
	if (selinux == UNKNOWN)
		label_of_socket(any_socket, &(struct label){ 0 });
	return selinux == ON;
}

bool label_equal(const struct label *a, const struct label *b)
{
	return strcmp(a->text, b->text) == 0;
}

bool label_is_same(int a, int b)
{
	struct label one, other;

	return label_of_socket(a, &one) == 0 && label_of_socket(b, &other) == 0 &&
	       label_equal(&one, &other);
}

static bool write_label(int file, const struct label *label)
{
	return pwrite(file, label->text, strlen(label->text) + 1, 0) > 0;
}

int label_make_socket(const struct label *label, int family, int protocol)
{
	auto_fd choice = -1;
	auto_fd fd = -1;
	struct label made;
	bool chosen;

	if (!*label->text)
		return sock_make(family, protocol);
	choice = open("/proc/thread-self/attr/sockcreate", O_WRONLY | O_CLOEXEC);
	chosen = write_label(choice, label);
	fd = sock_make(family, protocol);
	if (chosen && pwrite(choice, "", 0, 0) < 0)
		return -errno;
	/* A supervisor that may choose no label can still serve programs that have its own. */
	return chosen || (label_of_socket(fd, &made) == 0 && label_equal(&made, label)) ?
		       fd_steal(&fd) :
		       -EACCES;
}

int label_make_like(int model, int family, int protocol)
{
	struct label label;

	return label_of_socket(model, &label) < 0 ? -EACCES :
						    label_make_socket(&label, family, protocol);
}

static unsigned long read_number(const char *path)
{
	auto_fd file = open(path, O_RDONLY | O_CLOEXEC);
	char text[16] = "";

	return read(file, text, sizeof(text) - 1) > 0 ? strtoul(text, NULL, 10) : 0;
}

/* Asks the policy. The answer begins with the mask of what is allowed. */
static bool may_trace(const struct label *tracer, const struct label *traced)
{
	unsigned long bit = read_number("/sys/fs/selinux/class/process/perms/ptrace");
	auto_fd access = open("/sys/fs/selinux/access", O_RDWR | O_CLOEXEC);
	char text[2 * sizeof(tracer->text) + 16];
	int length = snprintf(text, sizeof(text), "%s %s %lu", tracer->text, traced->text,
			      read_number("/sys/fs/selinux/class/process/index"));

	return bit && write(access, text, (size_t)length) > 0 &&
	       read(access, text, (size_t)length) > 0 && (strtoul(text, NULL, 16) >> (bit - 1) & 1);
}

int label_prepare_transition(struct transition *transition, int proc)
{
	auto_fd theirs = -1;
	auto_fd ours = -1;
	struct label from;

	transition->current = -1;
	if (selinux != ON)
		return 0;
	theirs = openat(proc, "attr/current", O_RDONLY | O_CLOEXEC);
	ours = open("/proc/thread-self/attr/current", O_RDWR | O_CLOEXEC);
	if (label_of_thread(theirs, &transition->to) < 0 || label_of_thread(ours, &from) < 0)
		return -EACCES;
	if (label_equal(&from, &transition->to))
		return 0;
	/*
	 * Policies need not let us become an unconfined domain, such as that of a container without
	 * labelling. But one that may trace us gains nothing by a call made under our label.
	 */
	transition->optional = may_trace(&transition->to, &from);
	transition->current = fd_steal(&ours);
	return 0;
}

bool label_make_transition(struct transition *transition)
{
	auto_fd current = fd_steal(&transition->current);

	return current < 0 || write_label(current, &transition->to) || transition->optional;
}
