/* New sockets of the container's. Only a helper can make them, so each makes several. */
#include <unistd.h>

#include "network/parts.h"
#include "switch/sock.h"

static void drop(struct stock *stock)
{
	while (stock->count)
		close(stock->fds[--stock->count]);
}

static int fill(void *data)
{
	struct stock *stock = data;

	for (; stock->count < STOCK_SIZE; stock->count++) {
		stock->fds[stock->count] = sock_make(stock->family, stock->protocol);
		if (stock->fds[stock->count] < 0)
			return stock->count ? 0 : stock->fds[0];
	}
	return 0;
}

int network_make_socket(struct network *network, int family, int protocol)
{
	struct stock *stock = &network->stocks[family == AF_INET6][protocol == IPPROTO_UDP];

	if (!stock->count || stock->protocol != protocol) {
		struct stock fresh = { family, protocol };
		int result = network_run(network, fill, &fresh, sizeof(fresh));

		if (result < 0)
			return result;
		drop(stock);
		*stock = fresh;
	}
	return stock->fds[--stock->count];
}

void network_drop_stocks(struct network *network)
{
	for (size_t i = 0; i < 4; i++)
		drop(&network->stocks[i / 2][i % 2]);
}
