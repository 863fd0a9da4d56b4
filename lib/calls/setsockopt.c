/* setsockopt of a rare option: from now on, replay must look at it. See switch/options.c. */
#include "calls/handlers.h"
#include "switch/options.h"

struct reply handle_setsockopt(struct call *call)
{
	if (!trap_matches(CALL_SETSOCKOPT, call->args) ||
	    options_note(call->container, (int)call->args[1], (int)call->args[2]))
		return reply_continue();
	/* One that we cannot read back, or have never heard of. */
	if (call_take_socket(call) == 0 && call->sock.side == SIDE_CONTAINER)
		call_note(call, RECORD_ODD_OPTION);
	return reply_continue();
}
