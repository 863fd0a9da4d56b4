#pragma once

#include "model/verdict.h"
#include "notify/held.h"

/* Each of these installs the socket that a verdict calls for. Results are as for install_socket().
 */

/* Leaves the result of the host socket's connect in *begun. */
int outbound_connect(struct call *call, const struct b4ns_verdict *verdict, int *begun);
int outbound_supply(struct call *call, struct b4ns_verdict *verdict);

/* Makes a host socket with the call's options and names, which is not connected or installed. */
int outbound_prepare(struct call *call, const struct b4ns_verdict *verdict, int *fresh,
		     uint64_t *cookie);

/* Sends the ACK that a cancelled outbound_connect() has left held back. Returns whether it had. */
bool outbound_acknowledge(struct call *call);

/* Has a helper ask the kernel whether the caller may connect to port. resume gets 0 or an errno. */
struct reply outbound_ask_about_port(struct call *call, uint16_t port, resume_fn resume);
/* The same at once, but only by the caller's label. Gives -ENOTSUP if that cannot be had. */
int outbound_ask_label_about_port(struct call *call, uint16_t port);
