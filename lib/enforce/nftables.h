#pragma once

#include <glib.h>
#include <linux/netlink.h>

#include "model/event.h"

/*
 * Makes tables that belong to fd, a new NETLINK_NETFILTER socket, and go when that is closed.
 * layers has a GArray of struct clause for each config, and any of them can refuse. TCP with this
 * mark passes. Returns 0 or a negative errno.
 */
int nftables_load_rules(int fd, const GPtrArray *layers, uint32_t mark);
/* The same, to keep packet sockets from sending on the links with these names. */
int nftables_guard_links(int fd, const GPtrArray *links);
/* Whether a message on that socket tells of a packet that they have dropped. */
bool nftables_read_refusal(const struct nlmsghdr *message, struct b4ns_connection *refusal);
