#pragma once

#include "notify/call.h"

struct reply handle_bind(struct call *call);
