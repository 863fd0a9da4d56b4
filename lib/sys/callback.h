/* Calls of the embedder's functions. From within one, a container must not be taken apart. */
#pragma once

extern _Thread_local unsigned int callback_depth;

#define CALL_BACK(call)           \
	do {                      \
		callback_depth++; \
		call;             \
		callback_depth--; \
	} while (0)
