#pragma once

#include "json.h"

/* Like json_read_object(), but a number from 2^63 up is held as the gint64 with the same bits. */
JsonObject *unsigned_parse(const char *text, size_t length, GError **error);
/* Like json_print_object(), but prints each "value" and "valueTwo" as unsigned. */
char *unsigned_print(JsonObject *object, bool pretty);
