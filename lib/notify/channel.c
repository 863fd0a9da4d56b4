/* The seccomp notify descriptor: receiving calls into the journal, and answering them. */
#include "notify/channel.h"

#include <string.h>

#include "calls/decode.h"
#include "calls/parked.h"
#include "context.h"
#include "fd.h"
#include "kernel.h"
#include "loop.h"
#include "store/store.h"

enum {
	COSTLY_US = 4000,
	LONGEST_REST_US = G_USEC_PER_SEC,
};

/* The lock behind these is taken interruptibly, and an interrupted one has done nothing. */
static int control(const struct channel *channel, unsigned long request, void *argument)
{
	return or_errno(TEMP_FAILURE_RETRY(ioctl(channel->fd, request, argument)));
}

/* There is always one: parking stops short of the last. */
static struct slot *claim_slot(const struct channel *channel)
{
	struct b4ns_container *container = channel->container;
	GArray *unused = container->free_slots;
	struct slot *slot;

	if (unused->len) {
		slot = g_array_index(unused, struct slot *, unused->len - 1);
		g_array_set_size(unused, unused->len - 1);
	} else {
		slot = &container->state->slots[container->state->slots_used++];
	}
	memset(slot, 0, sizeof(*slot));
	slot->channel = channel->number;
	return slot;
}

void channel_release(const struct channel *channel, struct slot *slot)
{
	slot->channel = 0;
	g_array_append_val(channel->container->free_slots, slot);
}

static void hang_up(struct channel *channel)
{
	struct b4ns_container *container = channel->container;

	parked_cancel_all(container, channel);
	if (container->channels->len > 1)
		g_ptr_array_remove(container->channels, channel);
	else
		b4ns_container_detach(container);
}

/* Each container gets one call a round. One whose call was costly then sits out for as long. */
static void charge(struct channel *channel, gint64 spent)
{
	if (spent > COSTLY_US && channel->container->context->containers->len > 1)
		watch_rest(channel->watch, MIN(spent, LONGEST_REST_US));
}

static void serve(void *data, uint32_t events)
{
	struct channel *channel = data;
	struct slot *slot;
	gint64 start;

	if (events & EPOLLHUP) {
		hang_up(channel);
		return;
	}
	/* Receiving blocks when nothing is pending, whatever the descriptor's flags. */
	if (!(events & EPOLLIN))
		return;
	start = g_get_monotonic_time();
	slot = claim_slot(channel);
	if (ioctl(channel->fd, SECCOMP_IOCTL_NOTIF_RECV, &slot->request) < 0) {
		channel_release(channel, slot);
		return;
	}
	call_handle(channel, slot, false);
	charge(channel, g_get_monotonic_time() - start);
}

/* Takes fd, even when it fails. */
static struct channel *channel_new(struct b4ns_container *container, int fd, uint32_t number)
{
	struct channel *channel = g_new(struct channel, 1);

	*channel = (struct channel){ container, number, fd, .embedders_fd = -1 };
	channel->watch = watch_new(container->context->loop, WATCH_CALLS, fd,
				   container->state->manual ? 0 : EPOLLIN, serve, channel);
	if (!channel->watch) {
		channel_free(channel);
		return NULL;
	}
	/* Linux 6.6 and later: switch straight between the caller and us, on one CPU. */
	ioctl(fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
	g_ptr_array_add(container->channels, channel);
	return channel;
}

void channel_free(struct channel *channel)
{
	watch_free(channel->watch);
	store_close(channel->container->context->store, &channel->fd);
	g_free(channel);
}

static int check_notify_fd(int fd)
{
	g_autofree char *path = g_strdup_printf("/proc/thread-self/fd/%d", fd);
	g_autofree char *target = g_file_read_link(path, NULL);

	return target && g_str_equal(target, "anon_inode:seccomp notify") ? 0 : -EBADF;
}

int b4ns_container_add_notify_fd(struct b4ns_container *container, int notify_fd)
{
	struct channel *channel;
	uint32_t number = 1;
	int fd;

	if (!container->config)
		return -ESRCH;
	if (container->channels->len >= MAX_CHANNELS)
		return -EMLINK;
	fd = check_notify_fd(notify_fd);
	if (fd == 0)
		fd = or_errno(fcntl(notify_fd, F_DUPFD_CLOEXEC, 0));
	if (fd < 0)
		return fd;
	for (guint i = 0; i < container->channels->len; i++)
		number = MAX(number, ((struct channel *)container->channels->pdata[i])->number + 1);
	channel = channel_new(container, fd, number);
	if (!channel)
		return -errno;
	channel->embedders_fd = notify_fd;
	store_put(container->context->store, fd, "notify.%s.%u", container->key, number);
	return 0;
}

int b4ns_container_handle_request(struct b4ns_container *container, int notify_fd,
				  const struct seccomp_notif *request)
{
	struct channel *channel = NULL;
	struct slot *slot;

	/* The routes must be fresh. This may also find that the container has ended. */
	b4ns_context_dispatch(container->context);
	for (guint i = 0; i < container->channels->len; i++) {
		struct channel *candidate = container->channels->pdata[i];

		if (candidate->embedders_fd == notify_fd)
			channel = candidate;
	}
	if (!channel)
		return container->config ? -EBADF : -ESRCH;
	if (!decode_is_ours(container->context, &request->data))
		return 0;
	slot = claim_slot(channel);
	slot->request = *request;
	call_handle(channel, slot, false);
	return 1;
}

static void resume_slot(struct b4ns_container *container, struct slot *slot)
{
	for (guint i = 0; i < container->channels->len; i++) {
		struct channel *channel = container->channels->pdata[i];

		if (channel->number == slot->channel && channel_is_waiting(channel, slot)) {
			call_handle(channel, slot, true);
			return;
		}
	}
	slot->channel = 0;
	g_array_append_val(container->free_slots, slot);
}

bool channels_resume(struct b4ns_container *container)
{
	struct store *store = container->context->store;
	g_autoptr(GPtrArray) numbers = store_list(store, "notify.%s.", container->key);

	/* The embedder's own descriptors died with it, so the library receives from here on. */
	container->state->manual = false;
	for (guint i = 0; i < numbers->len; i++) {
		const char *number = numbers->pdata[i];

		channel_new(container, store_take(store, "notify.%s.%s", container->key, number),
			    (uint32_t)g_ascii_strtoull(number, NULL, 10));
	}
	for (uint32_t i = 0; i < container->state->slots_used; i++)
		resume_slot(container, &container->state->slots[i]);
	return container->channels->len > 0;
}

bool channel_is_waiting(const struct channel *channel, const struct slot *slot)
{
	uint64_t id = slot->request.id;

	return control(channel, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0;
}

int channel_install(const struct channel *channel, const struct slot *slot, int fd, int number,
		    bool close_on_exec)
{
	struct seccomp_notif_addfd addition = { .id = slot->request.id,
						.flags = SECCOMP_ADDFD_FLAG_SETFD,
						.srcfd = (uint32_t)fd,
						.newfd = (uint32_t)number,
						.newfd_flags = close_on_exec ? O_CLOEXEC : 0 };
	int result = control(channel, SECCOMP_IOCTL_NOTIF_ADDFD, &addition);

	return result == -ESRCH ? -ENOENT : MIN(result, 0);
}

bool channel_answer(const struct channel *channel, const struct slot *slot, int64_t result)
{
	struct seccomp_notif_resp response = { .id = slot->request.id,
					       .val = MAX(result, 0),
					       .error = (int32_t)MIN(result, 0) };

	return control(channel, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
}

bool channel_continue(const struct channel *channel, const struct slot *slot)
{
	struct seccomp_notif_resp response = { .id = slot->request.id,
					       .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };

	return control(channel, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
}
