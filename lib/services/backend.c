/*
 * Picks a service's back ends one after another. Once a non-blocking caller has been answered, it
 * sees any failure, and we get no second chance. So the call waits while a probe finds the back end
 * alive.
 */
#include "services/backend.h"

#include "peers/probe.h"
#include "policy/rewrite.h"
#include "verdict/choose.h"

enum {
	PATIENCE_US = 300 * 1000,	     /* for each back end */
	SHUNNED_FOR_US = 2 * G_USEC_PER_SEC, /* one that refused, or was silent */
	RESTART_GRACE_US = 100 * 1000,
};

static struct question question_for(const struct b4ns_verdict *verdict)
{
	if (verdict->action == B4NS_ACTION_SWITCH && !verdict->inside && !verdict->sibling)
		return (struct question){ verdict->target, .from_host = true };
	return (struct question){ verdict->ordinary };
}

/* A call that signals keep restarting takes the answer that an earlier try had asked for. */
static gint64 fresh_since(const struct call *call)
{
	gint64 began = call->choice.began;

	return began - call->container->channels->last_interrupted < RESTART_GRACE_US ?
		       began - RESTART_GRACE_US :
		       began;
}

bool service_choose(struct call *call, struct b4ns_verdict *verdict, resume_fn resume,
		    struct reply *reply)
{
	struct rewrite *service = verdict->rewrite;
	struct choice_of_backend *choice = &call->choice;
	struct probes *probes = call->container->probes;
	gint64 now = g_get_monotonic_time();

	if (!choice->began)
		*choice = (struct choice_of_backend){ now, service->next++ };
	choice->tried %= service->count; /* it may have shrunk while the call waited */
	/* The second round is for those that were shunned: they may all be back. */
	for (; choice->tried < 2 * service->count; choice->tried++, call->deadline = 0) {
		bool second_round = choice->tried >= service->count;
		struct question question;
		enum answer answer;

		verdict_aim(verdict,
			    &service->backends[(choice->first + choice->tried) % service->count]);
		if (service->count == 1)
			break;
		question = question_for(verdict);
		answer = probes_ask(probes, &question, fresh_since(call),
				    second_round ? choice->began : now - SHUNNED_FOR_US);
		if (answer == ANSWER_OPEN) {
			service->next += choice->tried;
			break;
		}
		if (answer == ANSWER_PENDING && !call->deadline)
			call->deadline = now + PATIENCE_US;
		if (answer == ANSWER_PENDING && now < call->deadline && !second_round) {
			*reply = hold_until_ready(call, probes_open_wait(probes, &question),
						  EPOLLOUT, resume);
			return false;
		}
		if (answer != ANSWER_SHUT && second_round)
			break;
	}
	call->deadline = 0;
	return true;
}
