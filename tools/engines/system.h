#pragma once

#include "common/fd.h"
#include "common/process.h"

/* A descriptor from which the text can be read, or -1. */
int system_file_of(const char *text);
/* As process_find_program(), with an error. */
char *system_find_program(const char *name, GError **error);
/* The path of a file in a folder under ~/.config. It lasts as long as the program. */
const char *system_place_config(const char *folder, const char *name);
/* The path of a file in our folder under $XDG_RUNTIME_DIR, or NULL if that is not set. */
char *system_place(const char *name);
/* Opens and locks such a file. Returns -1 if it cannot. */
int system_lock(const char *name, bool create);
/* What the open file holds, or "". */
char *system_reread(int fd);
/* Replaces what the open file holds. */
bool system_rewrite(int fd, const char *text);

struct command {
	pid_t pid;
	GStrv words;
};

/* The struct command of each process whose argv[0] ends in name. */
GArray *system_list_commands(const char *name);
/* g_strv_builder_addv() is newer than RHEL 9's glib. */
void system_add_words(GStrvBuilder *builder, const char *const *words);
/* The word after the flag, or "". */
const char *system_find_flag(GStrv words, const char *flag);
/* Of a namespace's file; 0 if there is none. */
guint64 system_inode(const char *path);

/*
 * Runs a program to its end, and returns its status as waitpid() gives it, or -1 if it cannot be
 * run. What it prints is discarded where output or errors is NULL.
 */
int system_run(const char *const *argv, char **output, char **errors);
/*
 * Starts a program that outlives us, in a session of its own. argv[0] is its path and argv[1] its
 * name. input and third, which becomes descriptor 3, may be -1. It must write a byte to descriptor
 * 4 once it is ready or, with forks, exit with 0. If not, returns 0, with what it printed.
 */
pid_t system_start(const char *const *argv, int input, int third, bool forks, GError **error);
