#pragma once

#include <glib.h>

/* Podman runs these in place of its port forwarders. Each ends by executing the real one. */
G_NORETURN void forwarder_wrap_rootlessport(char **argv);
/* With a real one of NULL, looks for it. */
G_NORETURN void forwarder_wrap_pasta(char *real, char **argv);
