#pragma once

/*
 * Answers that are slow to work out, kept under $XDG_RUNTIME_DIR from one start of a container to
 * the next. Each is for a question, as answered by a program, and is void once that file changes.
 */

/* NULL if there is none. */
char *cache_get(const char *program, const char *question);
/* May push out another answer, or fail to keep this one. */
void cache_put(const char *program, const char *question, const char *answer);
