/* Inside this library an error is a GError, and its users get an errno and a line of text. */
#pragma once

#include "fail.h"

/* Returns 0 if failure is NULL, and otherwise its negative errno. message may be NULL. */
static inline int error_export(const GError *failure, char **message)
{
	if (failure && message)
		*message = g_strdup(failure->message);
	return failure ? -failure->code : 0;
}
