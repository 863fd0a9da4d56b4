/* New sockets of the container's. Only a helper can make them, so each makes several. */
#include "network/spares.h"

#include <glib.h>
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
		batch->fds[batch->count] =
			label_make_socket(&batch->label, batch->family, batch->protocol);
		if (batch->fds[batch->count] < 0)
			return batch->count ? 0 : batch->fds[0];
	}
	return 0;
}

int spares_take_labelled(struct spares *spares, int namespace, const struct label *label,
			 int family, int protocol)
{
	struct batch *batch = &spares->kinds[(family == AF_INET6) + 2 * (protocol == IPPROTO_UDP) +
					     4 * !!*label->text];

	if (!batch->count || batch->protocol != protocol || !label_equal(&batch->label, label)) {
		struct batch fresh = { family, protocol, *label };
		int result = namespace_run(namespace, fill, &fresh, sizeof(fresh));

		if (result < 0)
			return result;
		drop(batch);
		*batch = fresh;
	}
	return batch->fds[--batch->count];
}

int spares_take(struct spares *spares, int namespace, int family, int protocol)
{
	static const struct label ours;

	return spares_take_labelled(spares, namespace, &ours, family, protocol);
}

void spares_clear(struct spares *spares)
{
	for (size_t i = 0; i < G_N_ELEMENTS(spares->kinds); i++)
		drop(&spares->kinds[i]);
}
