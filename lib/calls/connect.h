#pragma once

#include "notify/call.h"

struct reply handle_connect(struct call *call);

/* Connects the call's TCP socket to the call's address. */
struct reply connect_tcp(struct call *call);
