#pragma once

#include "notify/call.h"

/* Our copy of what a send call sends; of sendmmsg, the first message. */
struct message {
	GByteArray *data;
	GByteArray *control; /* in our own ABI, with our own descriptors */
	GArray *fds;
};

/* Reads the destination into call->address; its length is 0 if there is none. */
int message_read_address(struct call *call);
/* That of another message of a sendmmsg. */
int message_read_later_address(const struct call *call, uint32_t index,
			       struct raw_address *address);
int message_read(struct call *call, struct message *message);
void message_clear(struct message *message);
/* Drops the control messages of every other level. */
void message_keep_level(struct message *message, int level);
/* Safe in a helper. address may be NULL. */
int message_send(int fd, const struct message *message, struct raw_address *address, int flags);
/* The call's result, given how much was sent. */
int64_t message_report(struct call *call, int sent);

typedef struct message message_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(message_t, message_clear)
