/*
 * Landlock judges the thread that makes a call, so a call that we make for a program would skip the
 * program's rules. The kernel does not show which threads have any. But rules pass only to later
 * threads and processes, and need no_new_privs or CAP_SYS_ADMIN. So a process that is older than
 * any that has restricted itself is free, and we leave the others' calls to the kernel.
 *
 * Where a race forbids that, a credential helper makes the call, under the same rulesets.
 *
 * SELinux's port rules go by the socket's label, so they hold whoever calls. Only a socket that has
 * another label than its caller needs the same care as Landlock's rules.
 */
#include "notify/landlock.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "sys/fd.h"
#include "sys/label.h"
#include "sys/proc.h"
#include "sys/store.h"

#ifndef SYS_landlock_restrict_self
#define SYS_landlock_restrict_self 446
#endif

enum { MAX_RULESETS = 256, MAX_ANCESTORS = 64 };

struct process {
	pid_t pid, parent;
	uint64_t start; /* in clock ticks; 0 if the process is gone */
};

struct restriction {
	struct process process;
	int ruleset;
};

struct landlock {
	struct b4ns_container *container;
	GArray *restrictions; /* oldest first */
	unsigned int serial;
};

static struct process read_process(pid_t pid)
{
	enum { PARENT = 2, START = 20 }; /* counted from the name's end */
	auto_fd file = procfs_open(pid, O_RDONLY, "stat");
	char text[1024];
	const char *rest =
		procfs_read_start(file, text, sizeof(text)) < 0 ? NULL : strrchr(text, ')');
	g_auto(GStrv) fields = g_strsplit(rest ? rest : "", " ", START + 2);

	if (g_strv_length(fields) <= START)
		return (struct process){ pid };
	return (struct process){ pid, (pid_t)g_ascii_strtoll(fields[PARENT], NULL, 10),
				 g_ascii_strtoull(fields[START], NULL, 10) };
}

static bool has_no_new_privs(pid_t tid)
{
	auto_fd file = procfs_open(tid, O_RDONLY, "status");
	char text[8192];
	const char *field = procfs_read_start(file, text, sizeof(text)) < 0 ?
				    NULL :
				    procfs_field(text, "NoNewPrivs");

	return !field || g_ascii_strtoull(field, NULL, 10);
}

struct landlock *landlock_new(struct b4ns_container *container)
{
	struct store *store = container->context->store;
	g_autoptr(GPtrArray) names = store_list(store, "landlock.%s.", container->key);
	struct landlock *landlock = g_new0(struct landlock, 1);

	landlock->container = container;
	landlock->restrictions = g_array_new(FALSE, FALSE, sizeof(struct restriction));
	for (guint i = 0; i < names->len; i++) {
		char *name = names->pdata[i];
		struct restriction stored = { .ruleset = store_take(store, "landlock.%s.%s",
								    container->key, name) };

		stored.process.pid = (pid_t)g_ascii_strtoll(name, &name, 10);
		stored.process.start = g_ascii_strtoull(name + !!*name, &name, 10);
		landlock->serial = MAX(landlock->serial,
				       (unsigned int)g_ascii_strtoull(name + !!*name, NULL, 10));
		g_array_append_val(landlock->restrictions, stored);
	}
	return landlock;
}

static void forget(struct landlock *landlock, guint index)
{
	store_close(landlock->container->context->store,
		    &g_array_index(landlock->restrictions, struct restriction, index).ruleset);
	g_array_remove_index(landlock->restrictions, index);
}

void landlock_free(struct landlock *landlock)
{
	while (landlock->restrictions->len)
		forget(landlock, landlock->restrictions->len - 1);
	g_array_unref(landlock->restrictions);
	g_free(landlock);
}

static void forget_ended(struct landlock *landlock)
{
	for (guint i = landlock->restrictions->len; i-- > 0;) {
		const struct process *process =
			&g_array_index(landlock->restrictions, struct restriction, i).process;

		if (read_process(process->pid).start != process->start)
			forget(landlock, i);
	}
}

/* A runtime such as Go's has each of its threads enforce the same ruleset. */
static bool is_known(const struct landlock *landlock, const struct restriction *fresh)
{
	for (guint i = 0; i < landlock->restrictions->len; i++) {
		const struct restriction *known =
			&g_array_index(landlock->restrictions, struct restriction, i);

		if (known->process.pid == fresh->process.pid &&
		    syscall(SYS_kcmp, gettid(), gettid(), KCMP_FILE, known->ruleset,
			    fresh->ruleset) == 0)
			return true;
	}
	return false;
}

void landlock_note(struct landlock *landlock, pid_t tid, int ruleset)
{
	struct b4ns_container *container = landlock->container;
	struct state *state = container->state;
	struct restriction fresh = { read_process(procfs_read_tgid(tid, false)), ruleset };
	uint64_t since;

	/* The kernel will refuse the call. */
	if (ruleset == -EBADF)
		return;
	memcpy(&since, state->confined_since, sizeof(since));
	if (!state->has_landlock || fresh.process.start < since)
		memcpy(state->confined_since, &fresh.process.start, sizeof(since));
	state->confines_privileged |= !has_no_new_privs(tid);
	state->has_landlock = true;
	forget_ended(landlock);
	if (ruleset < 0 || is_known(landlock, &fresh) ||
	    landlock->restrictions->len == MAX_RULESETS) {
		fd_clear(&ruleset);
		return;
	}
	g_array_append_val(landlock->restrictions, fresh);
	store_put(container->context->store, ruleset, "landlock.%s.%d.%" G_GUINT64_FORMAT ".%u",
		  container->key, fresh.process.pid, fresh.process.start, ++landlock->serial);
}

bool landlock_may_confine(const struct landlock *landlock, pid_t tid)
{
	const struct state *state = landlock->container->state;
	uint64_t since;

	if (!state->has_landlock)
		return false;
	memcpy(&since, state->confined_since, sizeof(since));
	return read_process(procfs_read_tgid(tid, false)).start >= since &&
	       (state->confines_privileged || has_no_new_privs(tid));
}

bool call_may_be_confined(struct call *call)
{
	struct label own, sockets;

	return landlock_may_confine(call->container->landlock, call->task->tid) ||
	       task_read_label(call->task, call->sock.fd, &own) < 0 ||
	       (call->sock.side != SIDE_HOST &&
		(label_of_socket(call->sock.fd, &sockets) < 0 || !label_equal(&own, &sockets)));
}

enum b4ns_reason call_why_confined(const struct call *call)
{
	return landlock_may_confine(call->container->landlock, call->task->tid) ?
		       B4NS_REASON_LANDLOCK :
		       B4NS_REASON_LABEL;
}

GArray *landlock_find_rulesets(const struct landlock *landlock, pid_t tid)
{
	GArray *rulesets = g_array_new(FALSE, FALSE, sizeof(int));
	pid_t pid = landlock->restrictions->len && landlock_may_confine(landlock, tid) ?
			    procfs_read_tgid(tid, false) :
			    0;

	for (int depth = 0; pid > 0 && depth < MAX_ANCESTORS; depth++) {
		struct process process = read_process(pid);

		for (guint i = 0; i < landlock->restrictions->len; i++) {
			const struct restriction *known =
				&g_array_index(landlock->restrictions, struct restriction, i);

			if (known->process.pid == pid && known->process.start == process.start)
				g_array_append_val(rulesets, known->ruleset);
		}
		pid = process.parent;
	}
	return rulesets;
}

bool landlock_enforce(const GArray *rulesets)
{
	if (rulesets->len && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return false;
	/* What is no ruleset has not restricted the program either. */
	for (guint i = 0; i < rulesets->len; i++)
		if (syscall(SYS_landlock_restrict_self, g_array_index(rulesets, int, i), 0) < 0 &&
		    errno != EBADFD)
			return false;
	return true;
}
