#pragma once

#include "engine.h"
#include "json.h"

#define ROOTLESSKIT_FOLDER "ROOTLESSKIT_STATE_DIR"
#define ROOTLESSKIT_SOCKET "api.sock"
#define ROOTLESSKIT_PORTS "/v1/ports"

/* The socket of the RootlessKit that we run under, or NULL. */
char *rootlesskit_find(void);
/* A connection on which no call waits for long, or -1 with errno set. */
int rootlesskit_connect(const char *socket);
/*
 * Makes one request. body may be NULL. The result has what was answered, if anything, as its member
 * "answer". On failure the error's code is the HTTP status or a negative errno.
 */
JsonObject *rootlesskit_ask(const char *socket, const char *method, const char *path,
			    JsonObject *body, GError **error);
/* Whether its port driver is "implicit", under which pasta forwards whatever listens. */
bool rootlesskit_is_implicit(const char *socket);
bool rootlesskit_remove_port(const char *socket, int id, GError **error);
/* Reports what stays slow with the RootlessKit whose state is in this folder, if it is running. */
void rootlesskit_examine(const char *engine, const char *folder, setup_report_fn report);
