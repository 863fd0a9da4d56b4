/* The record of every socket's life. */
#include "ledger.h"

#include <string.h>

/* Past this many, steps lose their detail, so that a long life stays short to tell. */
enum { MOST_DETAILED_STEPS = 64 };

static void life_free(void *data)
{
	struct life *life = data;

	g_ptr_array_unref(life->steps);
	g_array_unref(life->holders);
	g_free(life);
}

struct ledger *ledger_new(void)
{
	struct ledger *ledger = g_new0(struct ledger, 1);

	ledger->lives = g_ptr_array_new_with_free_func(life_free);
	/* The kernel numbers sockets with an unsigned int, which fits a pointer. */
	ledger->by_inode = g_hash_table_new(NULL, NULL);
	return ledger;
}

void ledger_free(struct ledger *ledger)
{
	g_ptr_array_unref(ledger->lives);
	g_hash_table_unref(ledger->by_inode);
	g_free(ledger);
}

struct life *ledger_begin_life(struct ledger *ledger, const char *protocol, const char *program)
{
	struct life *life = g_new(struct life, 1);

	*life = (struct life){ .number = ledger->lives->len + 1,
			       .protocol = g_intern_string(protocol),
			       .program = g_intern_string(program),
			       .steps = g_ptr_array_new_with_free_func(g_free),
			       .holders = g_array_new(FALSE, FALSE, sizeof(pid_t)) };
	g_ptr_array_add(ledger->lives, life);
	return life;
}

struct life *ledger_find(const struct ledger *ledger, guint64 inode)
{
	return g_hash_table_lookup(ledger->by_inode, GUINT_TO_POINTER(inode));
}

void ledger_link(struct ledger *ledger, guint64 inode, struct life *life)
{
	if (!ledger_find(ledger, inode))
		g_hash_table_insert(ledger->by_inode, GUINT_TO_POINTER(inode), life);
}

static struct step *find_step(const struct life *life, enum call_class group, const char *call,
			      const char *detail)
{
	for (guint i = 0; i < life->steps->len; i++) {
		struct step *step = life->steps->pdata[i];

		if (step->group == group && !g_strcmp0(step->detail, detail) &&
		    g_str_equal(step->call, call))
			return step;
	}
	return NULL;
}

struct step *life_add_call(struct life *life, enum call_class group, const char *call,
			   const char *detail)
{
	struct step *step = find_step(life, group, call, detail);

	if (!step && life->steps->len >= MOST_DETAILED_STEPS) {
		detail = NULL;
		step = find_step(life, group, call, detail);
	}
	if (!step) {
		step = g_new(struct step, 1);
		*step = (struct step){ .group = group,
				       .call = call,
				       .detail = g_intern_string(detail) };
		g_ptr_array_add(life->steps, step);
	}
	step->count++;
	return step;
}

/* A server that forks has many holders, of whom it is the first or a recent one that calls. */
bool life_add_holder(struct life *life, pid_t pid)
{
	for (guint i = life->holders->len; i > 0; i--)
		if (g_array_index(life->holders, pid_t, i - 1) == pid ||
		    g_array_index(life->holders, pid_t, 0) == pid)
			return false;
	g_array_append_val(life->holders, pid);
	return true;
}

guint64 life_count_traps(const struct life *life)
{
	guint64 traps = 0;

	for (guint i = 0; i < life->steps->len; i++)
		traps += ((struct step *)life->steps->pdata[i])->traps;
	return traps;
}

/* After the library's own reasons come those for sockets on which it never had to decide. */
const char *life_explain(const struct life *life)
{
	if (life->switched)
		return NULL;
	if (life->refused)
		return "its call is refused";
	if (life->reason)
		return b4ns_reason_describe(life->reason);
	if (life->role == ROLE_INHERITED)
		return "it was made outside the command";
	if (g_str_has_prefix(life->protocol, "udp"))
		return "the setting 'udp' is off, or does not cover it";
	if (!strstr(life->protocol, "tcp"))
		return "its protocol is never switched";
	return "it neither connected nor listened";
}

const char *class_name(enum call_class group)
{
	static const char *const names[] = { "creation",   "configuration", "connection", "status",
					     "derivation", "communication", "close" };

	return names[group];
}

const char *role_name(enum role role)
{
	static const char *const names[] = { "unconnected", "outbound", "listener",
					     "accepted",    "pair",	"inherited" };

	return names[role];
}

/* Only a tracer sees the nameless ones, with which the kernel asks for a restart. */
const char *error_name(int error)
{
	return strerrorname_np(error) ? strerrorname_np(error) : "ERESTART";
}
