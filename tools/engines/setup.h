#pragma once

#include "engine.h"

/* "b4nsctl setup", with argv[0] being "setup". Returns the exit status. */
int setup_main(int argc, char **argv);
/* Whether this engine is set up, and if so whether with --always. */
bool setup_is_done(const char *name, bool *always);
/* Reports on each engine and runtime that is installed. */
void setup_check_engines(setup_report_fn report);
