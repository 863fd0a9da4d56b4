#pragma once

/* Why a container, or its ports, were left to the engine at its last start. For b4nsctl status. */

#define NOTE_ON_PORTS "the ports of -p stay with the engine"

/* Replaces the note. text is one line, or NULL for no note. */
void notes_put(const char *id, const char *text);
/* NULL if there is none. */
char *notes_get(const char *id);
