/* The memfd behind a container's state. */
#include "model/state.h"

#include <glib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "bypass4netns.h"
#include "sys/fd.h"

#define PLACE(type, field) offsetof(struct type, field) * 31 + sizeof(((struct type *)NULL)->field)

#define ALL_RECORDS \
	(offsetof(struct state, records) * 31 + RECORDS_IN_VERSION_2 * sizeof(struct record))

enum { SPARE_IN_VERSION_2 = 390 * 31 + 386 }; /* the place of the bytes that were unused then */

/* Changes if a field moves or grows, so that a build with another layout cannot misread a state. */
static uint16_t find_layout(void)
{
	static const size_t places[] = {
		PLACE(state, name),	     PLACE(state, manual),
		PLACE(state, search_epoll),  PLACE(state, options_used),
		PLACE(state, layout),	     SPARE_IN_VERSION_2,
		PLACE(state, uplink),	     PLACE(state, slots_used),
		PLACE(state, slots),	     ALL_RECORDS,
		PLACE(uplink, default4),     PLACE(route, gateway),
		PLACE(route, source),	     PLACE(slot, request),
		PLACE(record, flags),	     PLACE(record, local),
		PLACE(record, peer),	     PLACE(record, host),
		PLACE(record, registration), PLACE(registration, data),
	};
	uint32_t sum = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
		sum = sum * 65599 + (uint32_t)places[i];
	return (uint16_t)(sum ^ sum >> 16);
}

/* The layout of versions 1 to 3. If one of these fails, the change needs a migration. */
G_STATIC_ASSERT(offsetof(struct state, options_used) == 270 &&
		offsetof(struct state, names_callers) == 390 &&
		offsetof(struct state, uplink) == 784);
G_STATIC_ASSERT(sizeof(struct state) ==
		offsetof(struct state, records) + RECORDS_IN_VERSION_2 * sizeof(struct record));
G_STATIC_ASSERT(offsetof(struct state, slots) == 880 &&
		sizeof(struct record) ==
			sizeof(struct registration) + 72 + __alignof__(struct record));

/*
 * Version 1 had a byte for each option, where version 2 has a bit and then its new fields. This may
 * be cut short and begun again, so it reads none of those bytes: any option may have been used.
 */
static void migrate_from_1(struct state *state)
{
	memset(state->options_used, 0xff, sizeof(state->options_used));
	memset(&state->layout, 0, offsetof(struct state, uplink) - offsetof(struct state, layout));
	state->layout = find_layout();
	state->has_listened = state->has_pinned = state->has_switched;
	__atomic_store_n(&state->version, 2, __ATOMIC_RELEASE);
}

/*
 * Its host listeners have no diverter, so their clients from the host's loopback must be named. It
 * has no totals, so what it has switched counts as one connection whose bytes are not known.
 */
static void migrate_from_2(struct state *state)
{
	state->records_used = MIN(state->records_used, MAX_RECORDS);
	memset(state->last_records, 0, sizeof(state->last_records));
	state->totals.counters[B4NS_COUNTER_OPEN] = state->has_switched;
	state->totals.counters[B4NS_COUNTER_UNCOUNTED] = state->has_switched;
	state->may_change_network = false;
	state->names_callers = state->has_listened && !state->nerdctl && !state->has_pinned;
	__atomic_store_n(&state->version, 3, __ATOMIC_RELEASE);
}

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
	if (fresh) {
		state->version = STATE_VERSION;
		state->layout = find_layout();
	}
	if (state->version == 1)
		migrate_from_1(state);
	if (state->version == 2 && state->layout == find_layout())
		migrate_from_2(state);
	if (state->version == STATE_VERSION && state->layout == find_layout())
		return state;
	state_unmap(state);
	errno = EPROTO;
	return NULL;
}

void state_unmap(struct state *state)
{
	munmap(state, sizeof(*state));
}

size_t state_write_settings(int fd, size_t offset, const char *text)
{
	size_t length = strlen(text);

	return pwrite(fd, text, length + 1, (off_t)(sizeof(struct state) + offset)) < 0 ?
		       offset :
		       offset + length;
}

char *state_read_settings(int fd)
{
	size_t size = (size_t)MAX(settings_size(fd), 0);
	char *text = g_malloc0(size + 1);

	if (pread(fd, text, size, sizeof(struct state)) < 0)
		*text = '\0';
	return text;
}
