#pragma once

#include "engine.h"
#include "json.h"

/* Reports on the seccomp profile, ports and builds of a Podman that is set up, and says info. */
void podman_doctor_examine(JsonObject *info, setup_report_fn report);
