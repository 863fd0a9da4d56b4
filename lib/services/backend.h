#pragma once

#include "model/verdict.h"
#include "notify/held.h"

/*
 * Aims a service's verdict at a live back end. If that takes a wait, returns false with the call
 * held, and the reply for it; resume is then to call this again.
 */
bool service_choose(struct call *call, struct b4ns_verdict *verdict, resume_fn resume,
		    struct reply *reply);
