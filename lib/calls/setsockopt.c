/* setsockopt of a rare option: from now on, replay must look at it. See switch/options.c. */
#include "calls/handlers.h"
#include "network/network.h"
#include "switch/options.h"

enum { IPTABLES_REPLACE = 64 }; /* IPT_SO_SET_REPLACE and IP6T_SO_SET_REPLACE */

struct reply handle_setsockopt(struct call *call)
{
	int level = (int)call->args[1], name = (int)call->args[2];

	if ((level == IPPROTO_IP || level == IPPROTO_IPV6) && name == IPTABLES_REPLACE)
		network_expect_rules(call->container->network);
	if (!trap_matches(CALL_SETSOCKOPT, call->args) ||
	    options_note(call->container, level, name))
		return reply_continue();
	/* One that we cannot read back, or have never heard of. */
	if (call_take_socket(call) == 0 && call->sock.side == SIDE_CONTAINER)
		call_note(call, RECORD_ODD_OPTION);
	return reply_continue();
}
