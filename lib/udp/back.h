#pragma once

#include "notify/call.h"

/* As switch_back(). Replies that are on their way to an unconnected socket still arrive. */
int switch_back_datagram(struct call *call, bool dissolves);
