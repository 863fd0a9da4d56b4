#pragma once

#include "common/client.h"

/* The commands. argv[0] is the command's name; they return the exit status. */
int status_main(int argc, char **argv);
int stats_main(int argc, char **argv);
int metrics_main(int argc, char **argv);
int events_main(int argc, char **argv);
int doctor_main(int argc, char **argv);

/* Parses a command's flags, --listener among them, and its count of arguments. */
void ctl_parse(const char *usage, const char *summary, const GOptionEntry *entries, int least,
	       int most, int *argc, char ***argv);
/* The socket that --listener named, or else those of both daemons. */
GStrv ctl_list_sockets(void);
/* Asks whichever daemon has the container. NULL if only an engine has it; exits if nobody does. */
JsonObject *ctl_ask_about(const char *container, const char *method, const char *rest,
			  JsonObject *body);
/* A new array of the daemons' ids for these containers, or NULL if there are no words. */
GPtrArray *ctl_find_ids(char **words);
/* Whether the object's "id" is one of those. NULL stands for all. */
bool ctl_is_among(JsonObject *object, const GPtrArray *ids);
/* Exits, saying that no daemon listens there. */
G_NORETURN void ctl_miss_daemon(GStrv sockets);
