#pragma once

#include "notify/call.h"

struct reply handle_accept(struct call *call);
