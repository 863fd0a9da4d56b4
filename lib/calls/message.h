#pragma once

#include "calls/call.h"

/* Our copy of what a send call sends; of sendmmsg, the first message. */
struct message {
	GByteArray *data;
	GByteArray *control; /* in our own ABI, with our own descriptors */
	GArray *fds;
};

/* Reads the destination into call->address; its length is 0 if there is none. */
int message_read_address(struct call *call);
int message_read(struct call *call, struct message *message);
void message_clear(struct message *message);
/* The call's result, given how much was sent. */
int64_t message_report(struct call *call, int sent);

/* Converts control messages whose lengths have word_size bytes. Descriptors stay the caller's. */
int message_convert_control(const uint8_t *theirs, size_t size, size_t word_size, GByteArray *ours);

typedef struct message message_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(message_t, message_clear)
