/* The memfd behind a container's state. */
#include "store/state.h"

#include <glib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "fd.h"

static ssize_t settings_size(int fd)
{
	struct stat status;

	return fstat(fd, &status) < 0 ? -1 : status.st_size - (ssize_t)sizeof(struct state);
}

struct state *state_map(int *fd)
{
	bool fresh = *fd < 0;
	struct state *state;

	if (fresh) {
		*fd = memfd_create("bypass4netns-state", MFD_CLOEXEC);
		if (*fd < 0 || ftruncate(*fd, sizeof(*state)) < 0)
			return NULL;
	} else if (settings_size(*fd) < 0) {
		errno = EPROTO;
		return NULL;
	}
	state = mmap(NULL, sizeof(*state), PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
	if (state == MAP_FAILED)
		return NULL;
	madvise(state, sizeof(*state), MADV_DONTFORK);
	if (fresh)
		state->version = STATE_VERSION;
	if (state->version == STATE_VERSION)
		return state;
	state_unmap(state);
	errno = EPROTO;
	return NULL;
}

void state_unmap(struct state *state)
{
	munmap(state, sizeof(*state));
}

void state_write_settings(int fd, const char *text)
{
	G_GNUC_UNUSED ssize_t written = pwrite(fd, text, strlen(text) + 1, sizeof(struct state));
}

char *state_read_settings(int fd)
{
	size_t size = (size_t)MAX(settings_size(fd), 0);
	char *text = g_malloc0(size + 1);

	if (pread(fd, text, size, sizeof(struct state)) < 0)
		*text = '\0';
	return text;
}
