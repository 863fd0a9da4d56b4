#pragma once

#include "notify/call.h"

struct reply handle_name(struct call *call);
