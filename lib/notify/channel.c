/* The seccomp notify descriptor: receiving calls into slots that outlive us, and answering them. */
#include "notify/channel.h"

#include <poll.h>
#include <signal.h>
#include <string.h>

#include "sys/fd.h"
#include "sys/kernel.h"
#include "sys/loop.h"
#include "sys/store.h"
#include "traffic/traffic.h"

static void channel_free(void *data)
{
	struct channel *channel = data;

	watch_free(channel->watch);
	store_close(channel->container->context->store, &channel->fd);
	g_free(channel);
}

struct channels *channels_new(struct b4ns_container *container, watch_fn serve)
{
	struct channels *channels = g_new(struct channels, 1);

	*channels = (struct channels){ .all = g_ptr_array_new_with_free_func(channel_free),
				       .loop = container->context->loop,
				       .serve = serve,
				       .free_slots = g_ptr_array_new(),
				       .tasks = tasks_new(container->loop),
				       .kinds = g_hash_table_new_full(g_int64_hash, g_int64_equal,
								      g_free, NULL) };
	return channels;
}

void channels_free(struct channels *channels)
{
	g_ptr_array_unref(channels->all);
	g_ptr_array_unref(channels->free_slots);
	tasks_free(channels->tasks);
	g_hash_table_unref(channels->kinds);
	g_free(channels);
}

static struct watch *watch_in(struct loop *loop, struct channel *channel)
{
	const struct b4ns_container *container = channel->container;

	return watch_new(loop, WATCH_CALLS, channel->fd, container->state->manual ? 0 : EPOLLIN,
			 container->channels->serve, channel);
}

int channels_move(struct channels *channels, struct loop *loop)
{
	g_autoptr(GPtrArray) watches = g_ptr_array_new_with_free_func((GDestroyNotify)watch_free);

	for (guint i = 0; loop != channels->loop && i < channels->all->len; i++) {
		g_ptr_array_add(watches, watch_in(loop, channels->all->pdata[i]));
		if (!watches->pdata[i])
			return -errno;
	}
	for (guint i = 0; i < watches->len; i++) {
		struct channel *channel = channels->all->pdata[i];

		watch_free(channel->watch);
		channel->watch = g_steal_pointer(&watches->pdata[i]);
	}
	channels->loop = loop;
	return 0;
}

/* Takes fd, even when it fails. */
static struct channel *channel_new(struct b4ns_container *container, int fd, uint32_t number)
{
	struct channel *channel = g_new(struct channel, 1);

	*channel = (struct channel){ container, number, fd, .embedders_fd = -1 };
	channel->watch = watch_in(container->channels->loop, channel);
	if (!channel->watch) {
		channel_free(channel);
		return NULL;
	}
	/* Linux 6.6 and later: switch straight between the caller and us, on one CPU. */
	ioctl(fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
	g_ptr_array_add(container->channels->all, channel);
	return channel;
}

static int check_notify_fd(int fd)
{
	g_autofree char *path = g_strdup_printf("/proc/thread-self/fd/%d", fd);
	g_autofree char *target = g_file_read_link(path, NULL);

	return target && g_str_equal(target, "anon_inode:seccomp notify") ? 0 : -EBADF;
}

int channels_add(struct b4ns_container *container, int notify_fd)
{
	const GPtrArray *all = container->channels->all;
	struct channel *channel;
	uint32_t number = 1;
	int fd = all->len < MAX_CHANNELS ? check_notify_fd(notify_fd) : -EMLINK;

	if (fd == 0)
		fd = or_errno(fcntl(notify_fd, F_DUPFD_CLOEXEC, 0));
	if (fd < 0)
		return fd;
	for (guint i = 0; i < all->len; i++)
		number = MAX(number, ((struct channel *)all->pdata[i])->number + 1);
	channel = channel_new(container, fd, number);
	if (!channel)
		return -errno;
	channel->embedders_fd = notify_fd;
	store_put(container->context->store, fd, "notify.%s.%u", container->key, number);
	return 0;
}

bool channels_resume(struct b4ns_container *container)
{
	struct store *store = container->context->store;
	g_autoptr(GPtrArray) numbers = store_list(store, "notify.%s.", container->key);

	/* The embedder's own descriptors died with it, so the library receives from here on. */
	container->state->manual = false;
	container->channels->must_resume = true;
	for (guint i = 0; i < numbers->len; i++) {
		const char *number = numbers->pdata[i];

		channel_new(container, store_take(store, "notify.%s.%s", container->key, number),
			    (uint32_t)g_ascii_strtoull(number, NULL, 10));
	}
	return container->channels->all->len > 0;
}

/* There is always one: held calls stop short of the last. */
struct slot *channel_take_slot(const struct channel *channel)
{
	struct state *state = channel->container->state;
	GPtrArray *unused = channel->container->channels->free_slots;
	struct slot *slot = unused->len ? g_ptr_array_steal_index(unused, unused->len - 1) :
					  &state->slots[state->slots_used++];

	memset(slot, 0, sizeof(*slot));
	slot->channel = channel->number;
	return slot;
}

void channels_release_slot(struct channels *channels, struct slot *slot)
{
	slot->channel = 0;
	g_ptr_array_add(channels->free_slots, slot);
}

bool channel_has_call(const struct channel *channel)
{
	const struct b4ns_container *container = channel->container;
	struct pollfd calls = { .fd = channel->fd, .events = POLLIN };

	return (container->channels->free_slots->len || container->state->slots_used <= MAX_HELD) &&
	       poll(&calls, 1, 0) > 0 && (calls.revents & POLLIN);
}

struct slot *channel_receive(struct channel *channel)
{
	struct slot *slot = channel_take_slot(channel);

	if (ioctl(channel->fd, SECCOMP_IOCTL_NOTIF_RECV, &slot->request) < 0) {
		channels_release_slot(channel->container->channels, slot);
		return NULL;
	}
	/* The kernel numbers a filter's calls in order, so a gap means cancelled ones. */
	if (channel->last_id && slot->request.id != channel->last_id + 1)
		traffic_note_interrupted(channel->container->context->traffic,
					 slot->request.id - channel->last_id - 1);
	channel->last_id = slot->request.id;
	return slot;
}

struct channel *channels_find_waiting(const struct channels *channels, const struct slot *slot)
{
	for (guint i = 0; i < channels->all->len; i++) {
		struct channel *channel = channels->all->pdata[i];

		if (channel->number == slot->channel && channel_is_waiting(channel, slot))
			return channel;
	}
	return NULL;
}

/* The lock behind these is taken interruptibly, and an interrupted one has done nothing. */
static int control(const struct channel *channel, unsigned long request, void *argument)
{
	return or_errno(TEMP_FAILURE_RETRY(ioctl(channel->fd, request, argument)));
}

bool channel_is_waiting(const struct channel *channel, const struct slot *slot)
{
	uint64_t id = slot->request.id;

	return control(channel, SECCOMP_IOCTL_NOTIF_ID_VALID, &id) == 0;
}

/* Returns the descriptor's number. */
static int add_fd(const struct channel *channel, const struct slot *slot,
		  struct seccomp_notif_addfd addition, bool close_on_exec)
{
	int result;

	addition.id = slot->request.id;
	addition.newfd_flags = close_on_exec ? O_CLOEXEC : 0;
	result = control(channel, SECCOMP_IOCTL_NOTIF_ADDFD, &addition);
	return result == -ESRCH ? -ENOENT : result;
}

int channel_install(const struct channel *channel, const struct slot *slot, int fd, int number,
		    bool close_on_exec)
{
	struct seccomp_notif_addfd addition = { .flags = SECCOMP_ADDFD_FLAG_SETFD,
						.srcfd = (uint32_t)fd,
						.newfd = (uint32_t)number };
	int result = add_fd(channel, slot, addition, close_on_exec);

	return MIN(result, 0);
}

int channel_add_fd(const struct channel *channel, const struct slot *slot, int fd,
		   bool close_on_exec)
{
	return add_fd(channel, slot, (struct seccomp_notif_addfd){ .srcfd = (uint32_t)fd },
		      close_on_exec);
}

int channel_answer_with_fd(const struct channel *channel, const struct slot *slot, int fd,
			   bool close_on_exec)
{
	struct seccomp_notif_addfd addition = { .flags = SECCOMP_ADDFD_FLAG_SEND,
						.srcfd = (uint32_t)fd };
	sigset_t all, before;
	int result;

	/* If a signal got us out of this, the kernel would answer the call with 0 and no
	 * descriptor. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	result = add_fd(channel, slot, addition, close_on_exec);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return MIN(result, 0);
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
