/* A handler for each trapped call, and what they use of each other. */
#pragma once

#include "calls/call.h"

struct reply handle_bind(struct call *call);
struct reply handle_connect(struct call *call);
struct reply handle_epoll_ctl(struct call *call);
struct reply handle_getsockopt(struct call *call);
struct reply handle_listen(struct call *call);
struct reply handle_name(struct call *call);
struct reply handle_send(struct call *call);
struct reply handle_setsockopt(struct call *call);

/* Connects the call's TCP socket to the call's address. */
struct reply connect_tcp(struct call *call);
int send_flags(const struct call *call);
/* Sends the data of a Fast Open call, now that its socket is connected. */
struct reply send_opening(struct call *call);
/* Has a deputy send the call's first message. */
struct reply send_by_deputy(struct call *call);
/* Records the call's socket as a listener, and switches it if its port is published. */
struct reply listen_publish(struct call *call, int backlog);
