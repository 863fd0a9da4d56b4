#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

void system_close(int *fd);
#define auto_fd __attribute__((cleanup(system_close))) int

/* Appends all that is left in fd. Fails with errno set. */
bool system_read_all(int fd, GString *text);
/* A descriptor from which the text can be read, or -1. */
int system_file_of(const char *text);
/* A connection to a UNIX socket, or -1. */
int system_connect(const char *path);
/* The path of one of our programs: beside this one, or else on PATH. */
char *system_find_program(const char *name, GError **error);
/* Opens and locks a file in our folder under $XDG_RUNTIME_DIR. Returns -1 if it cannot. */
int system_lock(const char *name, bool create);
/* Replaces what the open file holds. */
bool system_rewrite(int fd, const char *text);

/* The words of a file such as /proc/PID/cmdline; none if it cannot be read. */
GStrv system_read_words(pid_t pid, const char *file);
/* The word after the flag, or "". */
const char *system_find_flag(GStrv words, const char *flag);
/* The next process in a listing of /proc, or 0. */
pid_t system_next_process(GDir *listing);
/* Of a namespace's file; 0 if there is none. */
guint64 system_inode(const char *path);
/* Whether fd becomes readable in time. */
bool system_wait(int fd, int seconds);

/*
 * Starts a program that outlives us, in a session of its own. argv[0] is its path and argv[1] its
 * name. input and third, which becomes descriptor 3, may be -1. It must write a byte to descriptor
 * 4 once it is ready or, with forks, exit with 0. If not, returns 0, with what it printed.
 */
pid_t system_start(const char *const *argv, int input, int third, bool forks, GError **error);
