/*
 * Linked into a daemon with --wrap, this takes away each thing that UNGUARD lists. Most are guards,
 * to show that the race tests would notice. The others are the seal's stored port and what an
 * older or newer kernel lacks, which the guards must do without.
 */
#include <string.h>

#include "notify/decode.h"
#include "sockets/seal.h"
#include "sockets/strict.h"
#include "sys/kernel.h"
#include "sys/sock.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

WRAP(seal_connection);
WRAP(seal_listener);
WRAP(container_is_strict);
WRAP(call_can_be_raced);
WRAP(call_fail);
WRAP(decode_call);
WRAP(store_restore);
WRAP(sock_set_int);

static bool lacks(const char *name)
{
	g_auto(GStrv) names = g_strsplit(g_getenv("UNGUARD"), ",", -1);

	return g_strv_contains((const char *const *)names, name);
}

int __wrap_seal_connection(struct seal *seal, int fd, int protocol, const struct address *target)
{
	return lacks("connection-seal") ? 1 : __real_seal_connection(seal, fd, protocol, target);
}

int __wrap_seal_listener(struct seal *seal, int fd, int protocol, uint16_t port)
{
	return lacks("listener-seal") ? 1 : __real_seal_listener(seal, fd, protocol, port);
}

bool __wrap_container_is_strict(const struct b4ns_container *container)
{
	return !lacks("strictness") && __real_container_is_strict(container);
}

bool __wrap_call_can_be_raced(struct call *call)
{
	const char *guard = call->kind == CALL_BIND	  ? "bind" :
			    call->kind == CALL_SETSOCKOPT ? "option" :
							    "send";

	return !lacks(guard) && __real_call_can_be_raced(call);
}

struct reply __wrap_call_fail(struct call *call, int error)
{
	return lacks("refusal") ? reply_continue() : __real_call_fail(call, error);
}

int __wrap_decode_call(struct call *call)
{
	int result = __real_decode_call(call);

	call->indirect &= !lacks("socketcall");
	call->container->state->shares_tables &= !lacks("shared-tables");
	return result;
}

void __wrap_store_restore(struct store *store, const char *name, int fd)
{
	if (lacks("stored-port") && g_str_equal(name, "seal"))
		close(fd);
	else
		__real_store_restore(store, name, fd);
}

int __wrap_sock_set_int(int fd, int level, int name, int value)
{
	if ((level == IPPROTO_IP && name == IP_LOCAL_PORT_RANGE && lacks("port-range")) ||
	    (level == SOL_SOCKET && name == SO_LOCK_FILTER && lacks("filter")))
		return -ENOPROTOOPT;
	return __real_sock_set_int(fd, level, name, value);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
