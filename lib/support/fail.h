#pragma once

#include <errno.h>
#include <glib.h>
#include <stdbool.h>

/* Sets an error whose code is a positive errno. Returns false. */
bool fail_with(GError **error, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* For bad input, and where nobody looks at the code. */
#define fail(error, ...) fail_with(error, EINVAL, __VA_ARGS__)
