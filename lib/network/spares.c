/* New sockets of the container's. Only a helper can make them, so each makes several. */
#include <unistd.h>

#include "network/parts.h"
#include "sys/sock.h"

static void drop(struct spare *spare)
{
	while (spare->count)
		close(spare->fds[--spare->count]);
}

static int fill(void *data)
{
	struct spare *spare = data;

	for (; spare->count < SPARES_AT_ONCE; spare->count++) {
		spare->fds[spare->count] = sock_make(spare->family, spare->protocol);
		if (spare->fds[spare->count] < 0)
			return spare->count ? 0 : spare->fds[0];
	}
	return 0;
}

int network_make_socket(struct network *network, int family, int protocol)
{
	struct spare *spare = &network->spares[family == AF_INET6][protocol == IPPROTO_UDP];

	if (!spare->count || spare->protocol != protocol) {
		struct spare fresh = { family, protocol };
		int result = network_run(network, fill, &fresh, sizeof(fresh));

		if (result < 0)
			return result;
		drop(spare);
		*spare = fresh;
	}
	return spare->fds[--spare->count];
}

void network_drop_spares(struct network *network)
{
	for (size_t i = 0; i < 4; i++)
		drop(&network->spares[i / 2][i % 2]);
}
