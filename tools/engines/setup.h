#pragma once

#include "engine.h"

/* "b4nsctl setup", with argv[0] being "setup". Returns the exit status. */
int setup_main(int argc, char **argv);
/* Reports on each engine and runtime that is installed. */
void setup_check_engines(setup_report_fn report);
