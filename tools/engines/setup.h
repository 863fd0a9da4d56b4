#pragma once

#include <stdbool.h>

/* fix is NULL where there is nothing to do. */
typedef void (*setup_report_fn)(bool ok, const char *finding, const char *fix);

/* "b4nsctl setup", with argv[0] being "setup". Returns the exit status. */
int setup_main(int argc, char **argv);
/* Reports on each engine and runtime that is installed. */
void setup_check_engines(setup_report_fn report);
