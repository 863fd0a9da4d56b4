#pragma once

#include "engine.h"

/* Whether the runtime that the set-up has made can find this b4ns-hook, and a daemon. */
bool setup_check_runtime(const char *hook, GError **error);
/* Reports what stays slow with the RootlessKit whose state is in this folder, if that is running.
 */
void setup_examine_rootlesskit(const char *engine, const char *folder, setup_report_fn report);
