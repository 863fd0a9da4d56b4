#pragma once

/* Runs argv, which is a runtime and its arguments, after changing the bundle that it creates. */
int docker_run_runtime(char **argv);
