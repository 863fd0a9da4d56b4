#pragma once

#include "notify/call.h"

struct reply handle_setsockopt(struct call *call);
struct reply handle_getsockopt(struct call *call);
