#pragma once

#include "run.h"

/* Moves the caller into new namespaces, as their root. Both exit on failure. */
void namespaces_enter(enum stack stack);
/* For when the stack has made its interface. */
void namespaces_finish(enum stack stack);
