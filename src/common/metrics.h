#pragma once

#include <json-glib/json-glib.h>

/* Prometheus's text format, for the "containers" of the API's status. Returns a new string. */
char *metrics_print(JsonArray *containers);
