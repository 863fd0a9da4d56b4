#pragma once

#include "grants.h"
#include "reservation.h"

/* Which containers are switched without an annotation. */
enum scope {
	SCOPE_ANNOTATED, /* none */
	SCOPE_ALWAYS,	 /* those from which that takes nothing */
	SCOPE_ALL,	 /* all, since the user has chosen our runtime for each */
};

/* A container that an engine is starting. */
struct start {
	struct reservation reservation;
	const char *bundle; /* NULL for a precreate hook */
	const char *pid_file;
	enum scope scope;

	/* An engine fills these in before it calls wrapper_decide(). */
	const char *engine;
	const char *note_key;	/* by which status knows it, if that is not its id */
	unsigned int usual;	/* the enum grant that the engine gives to every container */
	bool may_start_daemon;	/* we are on the host's network, and may leave a process behind */
	bool shares_our_ports;	/* it may listen on a port that only the daemon serves */
	bool has_no_uplink;	/* it is on the host's network, or has none */
	bool has_no_ports;	/* it is certain that the engine publishes none in its network */
	bool was_given_ports;	/* the user has chosen which ports are ours */
	const char *ports_stay; /* why the engine is to keep the ports of -p, or NULL */
	/* Called once the container is certain to be supervised. May be NULL. */
	bool (*add_ports)(struct start *start, GError **error);
	void *data;

	/* From wrapper_decide(). */
	enum choice choice;
	bool is_supervised;
	bool leaves_ports;
	char *obstacle; /* what kept us from supervising it, or NULL */
};

typedef struct start start_t;
void wrapper_clear(struct start *start);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(start_t, wrapper_clear)

/* An engine's part. It calls wrapper_decide() for each container that could be switched. */
typedef bool (*prepare_fn)(struct start *start, GError **error);

/* Edits the container's spec so that the daemon supervises it, if it should and can. */
bool wrapper_decide(struct start *start, GError **error);
/* Reads the bundle's config.json, has it prepared, and writes it back. */
bool wrapper_edit_bundle(struct start *start, prepare_fn prepare, GError **error);
/* Does that if argv, a runtime's command, creates a container. Then becomes that runtime. */
G_NORETURN void wrapper_run(char **argv, char **environment, enum scope scope, prepare_fn prepare);
