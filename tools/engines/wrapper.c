/*
 * What happens to a container on its way to the runtime, under every engine. Whatever we cannot do,
 * it starts on the slow path. Only the user's own mistake, or a rule that we could not enforce,
 * stops the start.
 */
#include "wrapper.h"

#include <errno.h>
#include <unistd.h>

#include "common/cli.h"
#include "json-edit.h"
#include "launch.h"
#include "notes.h"
#include "runtime.h"
#include "system.h"

#define TAKE_PORTS ANNOTATION ".take-ports"

enum { HTTP_BAD_REQUEST = 400 };

void wrapper_clear(struct start *start)
{
	reservation_clear(&start->reservation);
	g_free(start->obstacle);
}

/* This annotation is ours alone, so it does not go on to the daemon. */
static bool read_choice(struct start *start, bool *has_rules, GError **error)
{
	struct spec *spec = &start->reservation.spec;
	g_autofree char *value = g_strdup(spec_get_annotation(spec, TAKE_PORTS));

	if (spec_says(spec, TAKE_PORTS, "false"))
		start->leaves_ports = true;
	else if (value && !spec_says(spec, TAKE_PORTS, "true"))
		return fail(error,
			    "annotation '" TAKE_PORTS "': bad value '%s': expected true or false",
			    value);
	if (value) {
		spec_remove_annotation(spec, TAKE_PORTS);
		start->ports_stay = NULL;
	} else if (!start->ports_stay && !start->was_given_ports) {
		start->ports_stay =
			grants_find(spec, (GRANT_NET_ADMIN | GRANT_NET_RAW) & ~start->usual);
	}
	if (!spec_get_choice(spec, &start->choice, has_rules, error))
		return false;
	if (value && start->choice == CHOICE_NONE)
		start->choice = CHOICE_SWITCH;
	return true;
}

/* Why nothing of the container is to be switched, or NULL. */
static char *explain_exemption(const struct start *start)
{
	const char *grant = start->choice == CHOICE_NONE && start->scope == SCOPE_ALWAYS &&
					    !start->shares_our_ports ?
				    grants_find(&start->reservation.spec, ~start->usual) :
				    NULL;

	if (start->choice == CHOICE_OPT_OUT || start->choice == CHOICE_RULES_ONLY)
		return g_strdup("an annotation turns switching off; to switch it, create it again "
				"without " ANNOTATION "=false");
	return grant ? g_strdup_printf(
			       "--always does not switch it, because %s; to switch it anyway, "
			       "create it again with the annotation " ANNOTATION "=true",
			       grant) :
		       NULL;
}

static char *explain_ports(const struct start *start)
{
	if (!start->ports_stay || start->shares_our_ports)
		return NULL;
	return g_strdup_printf(NOTE_ON_PORTS
			       ", because %s; to switch them "
			       "anyway, create it again with the annotation " TAKE_PORTS "=true",
			       start->ports_stay);
}

/* cause is why the daemon has not answered. *has_rules says whether it has rules, or may have. */
static void examine_daemon(const struct start *start, GError **cause, bool *has_rules)
{
	g_autoptr(GError) better = NULL;

	*has_rules |= launch_may_have_rules(&better);
	if (!better && (*cause)->code == ENOTCONN)
		fail(&better, "%s; run 'b4nsctl setup %s', and start the container again",
		     (*cause)->message, start->engine);
	if (!better)
		return;
	g_error_free(*cause);
	*cause = g_steal_pointer(&better);
}

/* If the container cannot be supervised, this sets cause and still returns true. */
static bool supervise(struct start *start, bool is_exempt, bool *has_rules, GError **cause,
		      GError **error)
{
	struct reservation *reservation = &start->reservation;
	bool is_optional =
		is_exempt && start->choice != CHOICE_RULES_ONLY && !start->shares_our_ports;
	const char *obstacle;

	if (!reservation_begin(reservation, is_optional, start->may_start_daemon, cause)) {
		if ((*cause)->code == HTTP_BAD_REQUEST)
			return fail(error, "%s", (*cause)->message);
		examine_daemon(start, cause, has_rules);
		return true;
	}
	if (!*has_rules)
		launch_note_rules(reservation->has_rules);
	*has_rules = reservation->has_rules;
	is_optional |= start->has_no_uplink && reservation->needs_no_ports &&
		       !(reservation->traps & B4NS_TRAPS_SENDS);
	if (is_optional && !*has_rules)
		return true;
	if ((obstacle = runtime_find_obstacle()))
		fail(cause, "%s", obstacle);
	if (reservation->needs_no_ports && start->has_no_ports)
		reservation->traps |= B4NS_TRAPS_NO_PORTS;
	if (*cause || !reservation_add_traps(reservation, cause))
		return true;
	if (reservation->traps & B4NS_TRAPS_NO_PORTS)
		reservation_add_settings(reservation, "no-ports");
	if (is_exempt && start->choice == CHOICE_NONE)
		reservation_add_settings(reservation, "switch=false");
	start->leaves_ports |= is_exempt || start->ports_stay || reservation->ignores_bind;
	start->is_supervised = true;
	return (!start->add_ports || start->add_ports(start, error)) &&
	       reservation_finish(reservation, error);
}

bool wrapper_decide(struct start *start, GError **error)
{
	g_autofree char *note = NULL;
	g_autoptr(GError) cause = NULL;
	bool has_rules = false, has_asked;

	if (!read_choice(start, &has_rules, error))
		return false;
	has_asked = start->choice == CHOICE_SWITCH || start->choice == CHOICE_RULES_ONLY;
	note = explain_exemption(start);
	if ((has_asked || start->scope != SCOPE_ANNOTATED || start->shares_our_ports) &&
	    !supervise(start, note, &has_rules, &cause, error))
		return false;
	if (cause && has_rules)
		return fail(error, "rules may apply to this container, and cannot be enforced: %s",
			    cause->message);
	start->obstacle = cause ? g_strdup(cause->message) : NULL;
	if (!note && cause)
		note = g_strconcat("it could not be switched at its start: ", cause->message, NULL);
	else if (!note && start->is_supervised)
		note = explain_ports(start);
	notes_put(start->note_key ? start->note_key : start->reservation.id, note);
	return true;
}

bool wrapper_edit_bundle(struct start *start, prepare_fn prepare, GError **error)
{
	struct spec *spec = &start->reservation.spec;

	return spec_read_bundle(spec, start->bundle, error) && prepare(start, error) &&
	       (!start->is_supervised || spec_write_bundle(spec, start->bundle, error));
}

void wrapper_run(char **argv, char **environment, enum scope scope, prepare_fn prepare)
{
	struct start start = { { .id = argv[g_strv_length(argv) - 1], .runtime = argv[0] },
			       system_find_flag(argv, "--bundle"),
			       system_find_flag(argv, "--pid-file"),
			       scope };
	g_autoptr(GError) error = NULL;

	/* Only the commands that make a container have a bundle. */
	if (*start.bundle && !wrapper_edit_bundle(&start, prepare, &error))
		runtime_refuse(argv, error->message);
	execvpe(argv[0], argv, environment);
	cli_die(EXIT_FAILURE, "cannot run %s: %s", argv[0], g_strerror(errno));
}
