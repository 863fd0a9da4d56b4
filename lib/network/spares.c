/* New sockets of the container's. Only a helper can make them, so each makes several. */
#include "network/spares.h"

#include <unistd.h>

#include "sys/namespace.h"
#include "sys/sock.h"

static void drop(struct batch *batch)
{
	while (batch->count)
		close(batch->fds[--batch->count]);
}

static int fill(void *data)
{
	struct batch *batch = data;

	for (; batch->count < SPARES_AT_ONCE; batch->count++) {
		batch->fds[batch->count] = sock_make(batch->family, batch->protocol);
		if (batch->fds[batch->count] < 0)
			return batch->count ? 0 : batch->fds[0];
	}
	return 0;
}

int spares_take(struct spares *spares, int namespace, int family, int protocol)
{
	struct batch *batch = &spares->kinds[family == AF_INET6][protocol == IPPROTO_UDP];

	if (!batch->count || batch->protocol != protocol) {
		struct batch fresh = { family, protocol };
		int result = namespace_run(namespace, fill, &fresh, sizeof(fresh));

		if (result < 0)
			return result;
		drop(batch);
		*batch = fresh;
	}
	return batch->fds[--batch->count];
}

void spares_clear(struct spares *spares)
{
	for (size_t i = 0; i < 4; i++)
		drop(&spares->kinds[i / 2][i % 2]);
}
