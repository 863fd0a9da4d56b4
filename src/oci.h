#pragma once

#include <sys/types.h>

#include "bypass4netns.h"
#include "json.h"
#include "settings.h"

enum { LONGEST_ID = 255 };

/* What a runtime says about the filter that it hands over. */
struct oci_message {
	char *id;
	pid_t pid;	    /* a process of the container's; 0 if the runtime names none */
	guint fd_index;	    /* which of the passed descriptors is the filter's */
	GArray *settings;   /* struct setting, from the annotations and listenerMetadata */
	char *bad_metadata; /* why that could not be split into words, or NULL */
};

/* Returns NULL and sets error if the text is not a container process state. */
struct oci_message *oci_message_parse(const char *text, size_t length, GError **error);
void oci_message_free(struct oci_message *message);
/*
 * Gives the config those of the message's settings that it may have, and logs why not the rest.
 * Returns the former.
 */
GArray *oci_configure(struct b4ns_config *config, const struct oci_message *message,
		      b4ns_log_fn log, void *data);
/* Adds the settings among the holder's "annotations". */
bool oci_read_annotations(GArray *settings, JsonObject *holder, GError **error);

typedef struct oci_message oci_message_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(oci_message_t, oci_message_free)
