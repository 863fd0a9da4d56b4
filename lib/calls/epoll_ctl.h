#pragma once

#include "notify/call.h"

struct reply handle_epoll_ctl(struct call *call);
