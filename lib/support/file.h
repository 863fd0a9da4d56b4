#pragma once

#include "fail.h"

/*
 * Makes text the content of the file at path, which keeps its owner, mode, ACL and links. A new
 * file gets mode, less the umask. If there is no room, the file stays as it was. A device or a
 * pipe is written to.
 */
bool file_write(const char *path, const char *text, unsigned int mode, GError **error);
