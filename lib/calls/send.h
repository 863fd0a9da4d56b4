#pragma once

#include "notify/call.h"

struct reply handle_send(struct call *call);
