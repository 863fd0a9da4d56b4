#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* These give a descriptor, or -1 with errno set. */
int process_open(pid_t pid);
int process_fetch_fd(pid_t pid, int fd);
/* A file whose inode is the network namespace's own while it is open. Anyone may open it. */
int process_open_network(pid_t pid);

/* process is from process_open(). */
bool process_signal(int process, int signal);
/* A file of /proc/PID, or "" if it cannot be read. */
char *process_read(pid_t pid, const char *file);
/* The same for one such as cmdline, which has a NUL after each word. */
GStrv process_read_words(pid_t pid, const char *file);
/* Every process, as pid_t. */
GArray *process_list(void);

/* The path of this program, or NULL. */
char *process_find_self(void);
/* That of another of ours: beside this one, or else on PATH. NULL if there is none. */
char *process_find_program(const char *name);
