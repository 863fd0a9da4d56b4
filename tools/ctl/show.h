#pragma once

#include "json.h"

/* Prints as text what b4nsctl status --json would print. */
void show_status(JsonObject *status);
void show_event(JsonObject *event);
void show_json(JsonObject *object, bool pretty);
