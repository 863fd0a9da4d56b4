/*
 * The optional features: switched UDP, services and redirects, standalone mode, and connections to
 * other containers and nodes. The core reaches them only through this table, which lib/extras
 * fills. In a build of the core alone every entry is NULL, and the settings for those features are
 * refused.
 */
#pragma once

#include "model/verdict.h"

struct call;
struct label;
struct reply;

struct extras {
	void (*begin_context)(struct b4ns_context *context);
	void (*wake_context)(struct b4ns_context *context);
	void (*end_context)(struct b4ns_context *context);
	void (*begin_container)(struct b4ns_container *container);
	void (*end_container)(struct b4ns_container *container);
	void (*listeners_changed)(struct b4ns_container *container, uint16_t port);

	/* standalone/standalone.h */
	void (*prepare_uplink)(struct b4ns_container *container);
	bool (*is_resolver)(struct b4ns_container *container, const struct in6_addr *ip);

	/* peers/ and overlay/dial.h */
	struct rewrite *(*find_service)(struct b4ns_context *context,
					const struct address *address);
	bool (*aim_at_peer)(struct b4ns_verdict *verdict);
	bool (*dial_node)(struct call *call, const struct b4ns_verdict *verdict,
			  struct reply *reply);

	/* services/ */
	bool (*choose_backend)(struct call *call, struct b4ns_verdict *verdict,
			       struct reply (*resume)(struct call *call, int result),
			       struct reply *reply);
	void (*follow_redirect)(struct b4ns_verdict *verdict, const struct label *label,
				int family);

	/* udp/datagram.h */
	bool (*takes_datagrams)(const struct call *call);
	struct reply (*connect_datagrams)(struct call *call);
	struct reply (*send_datagram)(struct call *call);
	struct reply (*set_datagram_option)(struct call *call);
};

extern const struct extras extras;

/* Calls an entry if there is one; the second form gives 0 otherwise. */
#define EXTRA_RUN(entry, ...) (extras.entry ? extras.entry(__VA_ARGS__) : (void)0)
#define EXTRA_ASK(entry, ...) (extras.entry ? extras.entry(__VA_ARGS__) : 0)
