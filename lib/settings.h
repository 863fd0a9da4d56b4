#pragma once

#include "config.h"

void settings_init(struct settings *settings);
void settings_clear(struct settings *settings);
/* As key=value lines for b4ns_config_set(). */
char *settings_serialize(const struct settings *settings);
