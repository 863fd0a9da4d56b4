#pragma once

#include "engine.h"

/* For a Podman that is set up: reports on its seccomp profile, its ports and its builds. */
void podman_doctor_examine(setup_report_fn report);
