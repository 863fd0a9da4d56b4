/*
 * What cannot be derived again about a container. It lives in a sparse memfd, so that it is whole
 * whenever the supervisor is killed. A change of layout needs a new STATE_VERSION, and state.c
 * must go on reading the old ones: an upgrade hands this over.
 */
#pragma once

#include <linux/seccomp.h>

#include "policy/decide.h"
#include "sys/bounds.h"

enum { STATE_VERSION = 3 };

/* A received notification is never delivered again, so it is received straight into one of these.
 */
struct slot {
	uint32_t channel; /* 0 if the slot is free */
	bool unblocked;	  /* the socket is non-blocking only because we made it so */
	struct seccomp_notif request;
};

struct registration {
	int instance; /* both numbers are the program's */
	int fd;
	uint32_t events;
	uint64_t data;
};

enum record_flag {
	/* A container socket that may yet be switched. */
	RECORD_PORT_PICKED = 1 << 0, /* it was bound to port 0 */
	RECORD_REGISTERED = 1 << 1,  /* with epoll, as in registration */
	RECORD_SEARCH = 1 << 2,	     /* with epoll, in ways that only a search will tell */
	/* A socket whose names cannot be derived. */
	RECORD_LOCAL = 1 << 3, /* a port of 0 in local means the real one */
	RECORD_PEER = 1 << 4,
	RECORD_BOUND = 1 << 5,	  /* the program chose local.ip, so it outlasts the connection */
	RECORD_INSIDE = 1 << 6,	  /* it leads to the container's own listener on the host */
	RECORD_SUPPLIED = 1 << 7, /* by the policy callback, or for a redirect */
	/* A listener, on local. */
	RECORD_LISTENER = 1 << 8,
	RECORD_SWITCHED = 1 << 9, /* on host, in fact */
	RECORD_INET6 = 1 << 10,
	RECORD_V6ONLY = 1 << 11,
	RECORD_HOST_V6ONLY = 1 << 12,
	RECORD_REUSEADDR = 1 << 13, /* the program's own choices; the host socket has both */
	RECORD_REUSEPORT = 1 << 14,
	/* A container socket with an option that cannot be replayed. */
	RECORD_ODD_OPTION = 1 << 15,
	/* As RECORD_INSIDE, but to another container of ours. */
	RECORD_SIBLING = 1 << 16,
	/* A listener for UDP. */
	RECORD_UDP = 1 << 17,
	/* A client of a listener. */
	RECORD_ACCEPTED = 1 << 18,
	/* A relay's client, whose server is partner. */
	RECORD_RELAY = 1 << 19,
	/* A TCP listener in the container that may be given clients: see ports/queue.c. */
	RECORD_TAKES_CLIENTS = 1 << 24,
	/* A relay's socket, with bytes that version 2 had moved into a pipe. */
	RECORD_HAS_PIPE = 1 << 25,
	/* A UDP socket from source to peer that prefers link: see udp/guard.c. */
	RECORD_GUARDED = 1 << 26,
	/* A connection to another node, where it reaches the container at server. */
	RECORD_TRANSLATED = 1 << 28,
};

/*
 * Most sockets need no record. One that has is of one of these kinds, and a swap makes a new
 * socket.
 *
 *   unconnected, inside --connect--> connection on the host --used again--> unconnected, inside
 *    (PORT_PICKED,     \              (LOCAL, PEER, BOUND; INSIDE, SIBLING,
 *     REGISTERED,       \              SUPPLIED, TRANSLATED or GUARDED for what it leads to)
 *     SEARCH,            `--listen--> LISTENER, inside or SWITCHED --accept--> ACCEPTED
 *     ODD_OPTION)                      (TAKES_CLIENTS, UDP, and its options)    (or RELAY)
 */
struct record {
	uint64_t cookie; /* 0 if the record is free */
	uint32_t flags;
	uint32_t link;
	struct address local, peer;
	union {
		struct address host;   /* of a listener */
		struct address source; /* of RECORD_GUARDED */
		struct address server; /* of RECORD_TRANSLATED */
	};
	union {
		struct registration registration;
		uint64_t partner;
	};
};

/* The chunk that a relay has copied last, from the socket with this cookie: see ports/relay.c. */
struct relay_journal {
	uint64_t cookie;
	struct mmsghdr sent, discarded;
};

struct totals {
	_Atomic uint64_t counters[32]; /* by enum b4ns_counter */
	_Atomic uint64_t kept[64];     /* by enum b4ns_reason */
	uint64_t open_bytes[2]; /* the part of the bytes that open connections have carried */
};

struct resolvers {
	struct in6_addr ips[8];
	uint8_t count;
	bool are_settled; /* a program has run since, and may have changed the file */
};

enum { RECORDS_IN_VERSION_2 = 131072 };

struct state {
	uint32_t version;
	char name[256];
	bool manual;		 /* B4NS_ATTACH_MANUAL */
	bool shares_tables;	 /* some processes have one descriptor table between them */
	bool may_change_network; /* a thread that connected could get CAP_NET_ADMIN */
	bool has_switched;	 /* it was given a host socket */
	bool has_unsealed;	 /* even one that only strictness keeps from the host's loopback */
	bool has_supplied;
	bool has_datagrams;	     /* a host socket for UDP */
	bool standalone;	     /* its uplink is of our making */
	bool nerdctl;		     /* its filter is nerdctl's, which lacks several of our traps */
	bool search_epoll;	     /* a registration went unrecorded */
	uint8_t options_used[4][16]; /* bits by level and name: see sockets/options.c */
	/* From here to the uplink, new fields take the place of unused bytes, which are 0. */
	uint16_t layout;	 /* see state.c */
	uint16_t seal_port;	 /* what its sockets are sealed with, if by a port */
	uint8_t refusing_layers; /* configs below the base one that had deny rules or a callback */
	bool has_listened;	 /* it was given a TCP listener of the host's */
	bool has_pinned;   /* version 1 gave it sockets that are known by their bound device */
	bool has_landlock; /* a program has restricted itself: see notify/landlock.c */
	bool confines_privileged;  /* even one without no_new_privs */
	uint8_t confined_since[8]; /* the start time of the oldest such process */
	bool has_relayed;	   /* some listener got RECORD_TAKES_CLIENTS */
	bool pipe_is_used;	   /* in version 2, the relays' shared pipe may hold bytes */
	uint8_t pipe_user[8];	   /* from the socket with this cookie */
	uint8_t unused[28];	   /* version 2 has left an address here */
	bool answers_can_be_lost;  /* a signal has cancelled a call that we had received */
	bool names_callers;	   /* version 2 gave it host listeners, whose accept we made */
	bool has_local_client;	   /* it was given a client from the host's loopback */
	bool stays_slow;	   /* it must get no host socket: see may_continue_unseen() */
	/* The accept that was last given a socket, and that socket: see calls/accept.c. */
	uint64_t accept_id, accepted_cookie;
	union {
		struct relay_journal journal;
		uint8_t room[360];
	};
	pid_t stack, former_stack; /* behind its tap, and behind one that it has lost */
	struct uplink uplink;
	uint32_t slots_used, records_used; /* nothing beyond these has been touched */
	struct slot slots[MAX_HELD + 1];
	struct record records[MAX_RECORDS];
	union {
		struct record last_records[RECORDS_IN_VERSION_2 - MAX_RECORDS];
		struct {
			struct totals totals;
			struct resolvers resolvers;
		};
	};
	/* The file goes on with the container's own settings as text, up to a NUL. */
};

/* Makes the memfd if *fd is negative. Returns NULL and sets errno on failure. */
struct state *state_map(int *fd);
void state_unmap(struct state *state);
/* Ends the text at offset, and adds to it. Returns the new length. */
size_t state_write_settings(int fd, size_t offset, const char *text);
char *state_read_settings(int fd);
