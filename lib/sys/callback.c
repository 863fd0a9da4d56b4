#include "sys/callback.h"

_Thread_local unsigned int callback_depth;
