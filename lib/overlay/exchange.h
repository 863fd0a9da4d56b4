#pragma once

#include <glib.h>

#include "policy/address.h"

enum { NONCE_SIZE = 16, SIGNATURE_SIZE = 16 };

/*
 * A socket keeps its family, and the server must get one of its listener's. So each node listens on
 * two ports in a row: with an IPv6 socket, which takes IPv4 too, and then with an IPv4 one.
 */
enum { PORT_FOR_IPV6, PORT_FOR_IPV4, PORTS };

/* The key that the nodes share, and the first of those ports. */
struct overlay_key {
	uint8_t secret[32];
	uint16_t port; /* 0 if there is no key */
};

/* Ports are in network order, and IPv4 addresses are mapped. */
struct request {
	uint8_t nonce[NONCE_SIZE];
	struct in6_addr caller, server;
	struct in6_addr node; /* with caller_port, the source of this connection */
	uint8_t reserved[16]; /* zero */
	uint16_t handshake_port, caller_port, server_port, unused;
	uint8_t signature[SIGNATURE_SIZE];
};

struct response {
	uint8_t nonce[NONCE_SIZE];
	uint64_t is_accepted; /* if 0, the caller is to ask on the other port */
	uint8_t reserved[8];  /* zero */
	uint8_t signature[SIGNATURE_SIZE];
};

/* All that two supervisors say before the programs' data. A refusal is a reset. */
struct exchange {
	struct request request;		      /* from the caller's node */
	struct response answer;		      /* from the server's */
	uint8_t confirmation[SIGNATURE_SIZE]; /* the caller has been given the socket */
};

enum message { MESSAGE_REQUEST, MESSAGE_ANSWER, MESSAGE_CONFIRMATION };

/* Sets the secret, from a key of any length. */
void overlay_key_derive(struct overlay_key *key, const char *text, size_t length);

/* Adds the nonce and the signature to that part of the exchange, and sends it. */
bool exchange_send(int fd, const struct overlay_key *key, struct exchange *exchange,
		   enum message message);
/*
 * Reads that part and no more. Returns 0, -EAGAIN if it has yet to come, -EKEYREJECTED if it is not
 * signed with our key, or -ECONNRESET.
 */
int exchange_receive(int fd, const struct overlay_key *key, struct exchange *exchange,
		     enum message message);
