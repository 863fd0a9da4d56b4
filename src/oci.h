#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct setting {
	char *key, *value;
	bool from_metadata;
};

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

typedef struct oci_message oci_message_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(oci_message_t, oci_message_free)
