/*
 * The messages between two nodes' supervisors. Each ends in an HMAC of the whole exchange so far,
 * which has a nonce from either side, so none can be forged or used again.
 */
#include "overlay/exchange.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

#define PROTOCOL "bypass4netns overlay 1"

G_STATIC_ASSERT(sizeof(struct exchange) == 104 + 48 + 16);

static const struct part {
	size_t start, size;
} parts[] = {
	[MESSAGE_REQUEST] = { offsetof(struct exchange, request), sizeof(struct request) },
	[MESSAGE_ANSWER] = { offsetof(struct exchange, answer), sizeof(struct response) },
	[MESSAGE_CONFIRMATION] = { offsetof(struct exchange, confirmation), SIGNATURE_SIZE },
};

static void compute_hmac(const void *key, size_t key_size, const void *data, size_t size,
			 uint8_t digest[32])
{
	GHmac *hmac = g_hmac_new(G_CHECKSUM_SHA256, key, key_size);

	g_hmac_update(hmac, data, (gssize)size);
	g_hmac_get_digest(hmac, digest, &(gsize){ 32 });
	g_hmac_unref(hmac);
}

void overlay_key_derive(struct overlay_key *key, const char *text, size_t length)
{
	compute_hmac(text, length, PROTOCOL, strlen(PROTOCOL), key->secret);
}

/* Returns where in the exchange the signature belongs. */
static uint8_t *sign(const struct overlay_key *key, struct exchange *exchange, enum message message,
		     uint8_t digest[32])
{
	size_t length = parts[message].start + parts[message].size - SIGNATURE_SIZE;

	compute_hmac(key->secret, sizeof(key->secret), exchange, length, digest);
	return (uint8_t *)exchange + length;
}

bool exchange_send(int fd, const struct overlay_key *key, struct exchange *exchange,
		   enum message message)
{
	uint8_t *start = (uint8_t *)exchange + parts[message].start, digest[32];

	if (message != MESSAGE_CONFIRMATION && getrandom(start, NONCE_SIZE, 0) != NONCE_SIZE)
		return false;
	memcpy(sign(key, exchange, message, digest), digest, SIGNATURE_SIZE);
	return send(fd, start, parts[message].size, MSG_DONTWAIT | MSG_NOSIGNAL) ==
	       (ssize_t)parts[message].size;
}

/* A message is smaller than any segment, and is sent in one piece, so a part of one is an error. */
int exchange_receive(int fd, const struct overlay_key *key, struct exchange *exchange,
		     enum message message)
{
	ssize_t length = recv(fd, (uint8_t *)exchange + parts[message].start, parts[message].size,
			      MSG_DONTWAIT);
	uint8_t digest[32], difference = 0;
	const uint8_t *signature;

	if (length != (ssize_t)parts[message].size)
		return length < 0 && errno == EAGAIN ? -EAGAIN : -ECONNRESET;
	signature = sign(key, exchange, message, digest);
	for (size_t i = 0; i < SIGNATURE_SIZE; i++)
		difference |= signature[i] ^ digest[i];
	return difference ? -EKEYREJECTED : 0;
}
