#pragma once

#include <glib.h>
#include <stdbool.h>

/* fix is NULL where there is nothing to do. Returns ok. */
typedef bool (*setup_report_fn)(bool ok, const char *fix, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

/*
 * An engine starts no container if a hook or runtime of its settings is missing, and those outlive
 * our package. So the engine runs a line of shell, which does without us once we have gone. It
 * still refuses a container whose config.json matches this, rather than drop its rules.
 */
#define RULE_ANNOTATION "\"bypass4netns[.][a-z-]*deny\""
#define RULES_NEED_US \
	"bypass4netns is not installed, so it cannot enforce the rules of this container"

/* What nerdctl's check says if its own way works, which does not use our daemon bypass4netns. */
#define NERDCTL_NEEDS_NO_SET_UP "bypass4netnsd is listening"

/* The set-up of one engine. apply and undo print what they have done; the caller rolls back. */
struct engine {
	const char *name;
	const char *program; /* by which we know that it is installed */
	bool (*apply)(const char *hook, bool always, GError **error);
	bool (*undo)(GError **error);
	/* Says which containers are switched. NULL, and no error, if it is not set up at all. */
	const char *(*check)(GError **error);
	bool (*is_always)(void); /* whether it was set up with --always */
	/* For the doctor, if it is set up; may be NULL. fix is the command that sets it up. */
	void (*examine)(const char *fix, setup_report_fn report);
	const GOptionEntry *options; /* its own flags, which take text; may be NULL */
	bool (*is_in_use)(void);     /* although its program is not on PATH; may be NULL */
};

extern const struct engine podman_engine, docker_engine, nerdctl_engine, kubernetes_engine;
