#pragma once

#include <glib.h>
#include <stdbool.h>

#define RUNTIME_CLASS "bypass4netns"

/* These take the text of a config.toml and return a new one, or NULL with an error. */

/* The file as it is without us. */
char *containerd_take_out(const char *text, GError **error);
/*
 * Has the default runtime run the one program, and adds a copy of it that runs the other. Sets
 * *runtime to what the default one ran before.
 */
char *containerd_put_in(const char *text, const char *default_program, const char *class_program,
			char **runtime, GError **error);
