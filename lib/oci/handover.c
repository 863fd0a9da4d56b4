/*
 * Receives the "container process state" of the OCI runtime specification, with its descriptors.
 * The message ends where its JSON does, since some runtimes keep the connection open.
 */
#include "handover.h"

#include <sys/mman.h>
#include <unistd.h>

#include "error.h"
#include "pid.h"
#include "settings.h"
#include "text.h"

enum { LARGEST_MESSAGE = 4 * 1024 * 1024, LONGEST_ID = 255, MOST_FDS = 16, PIECE = 16 * 1024 };
enum { BUFFER_SIZE = LARGEST_MESSAGE + 2 * PIECE };

struct b4ns_oci_handover {
	int connection;
	char *text; /* a mapping, with zeros after the message */
	size_t length;
	/* How far the text has been searched for the end of the JSON. */
	size_t scanned;
	int depth;
	bool in_string, escaped, is_complete;
	int fds[MOST_FDS];
	size_t fd_count;
	int kept_fd; /* stands for the seccompFd, unless it is -1 */
	/* What the message says. notify_fd is one of those, and is set last. */
	char *id;
	pid_t pid;
	struct b4ns_oci_settings *settings;
	int notify_fd;
};

static bool check_peer(int connection, GError **error)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0)
		return fail_with(error, errno, "cannot tell who has connected: %s",
				 g_strerror(errno));
	return peer.uid == geteuid() ||
	       fail_with(error, EPERM, "it comes from uid %u, and only uid %u is served", peer.uid,
			 geteuid());
}

int b4ns_oci_handover_new(int connection, struct b4ns_oci_handover **handover, char **error)
{
	g_autoptr(GError) failure = NULL;
	char *text = MAP_FAILED;

	if (check_peer(connection, &failure))
		text = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);
	if (text == MAP_FAILED && !failure)
		fail_with(&failure, errno, "no room for the message: %s", g_strerror(errno));
	if (failure)
		return error_export(failure, error);
	*handover = g_new(struct b4ns_oci_handover, 1);
	**handover =
		(struct b4ns_oci_handover){ connection, text, .kept_fd = -1,
					    .settings = b4ns_oci_settings_new(), .notify_fd = -1 };
	return 0;
}

/* Each byte is then either in the socket or in the file, whenever the process is killed. */
int b4ns_oci_handover_keep(struct b4ns_oci_handover *handover, int file, int notify_fd)
{
	if (ftruncate(file, BUFFER_SIZE) < 0 ||
	    mmap(handover->text, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
		 0) == MAP_FAILED)
		return -errno;
	handover->length = strnlen(handover->text, BUFFER_SIZE - PIECE);
	handover->kept_fd = notify_fd;
	return 0;
}

void b4ns_oci_handover_free(struct b4ns_oci_handover *handover)
{
	if (!handover)
		return;
	while (handover->fd_count)
		close(handover->fds[--handover->fd_count]);
	b4ns_oci_settings_free(handover->settings);
	munmap(handover->text, BUFFER_SIZE);
	g_free(handover->id);
	g_free(handover);
}

/* The kernel closes the descriptors for which the control buffer has no room. */
static bool read_piece(struct b4ns_oci_handover *handover, GError **error)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(handover->fds))];
	} control;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ handover->text + handover->length, PIECE },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_LEN((MOST_FDS - handover->fd_count) * sizeof(int)),
	};
	ssize_t length = recvmsg(handover->connection, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	if (length < 0)
		return errno == EAGAIN || errno == EINTR ||
		       fail_with(error, errno, "cannot read the message: %s", g_strerror(errno));
	for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header;
	     header = CMSG_NXTHDR(&message, header)) {
		size_t size = header->cmsg_len - CMSG_LEN(0);

		if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
			continue;
		memcpy(handover->fds + handover->fd_count, CMSG_DATA(header), size);
		handover->fd_count += size / sizeof(int);
	}
	if (message.msg_flags & MSG_CTRUNC)
		return fail_with(error, EMFILE, "it has more descriptors than we can take");
	if (length == 0)
		return fail_with(error, handover->length ? EINVAL : ENODATA,
				 "the connection ended before the message did");
	handover->length += (size_t)length;
	return true;
}

static bool translate_pid(struct b4ns_oci_handover *handover, GError **error)
{
	const char *namespace = b4ns_oci_settings_get(handover->settings, "pid-namespace");
	pid_t theirs = handover->pid;

	if (!namespace || !theirs)
		return true;
	handover->pid = pid_translate(g_ascii_strtoull(namespace, NULL, 10), theirs);
	return handover->pid ||
	       fail(error, "container %.64s: PID namespace %.20s has no process %d", handover->id,
		    namespace, theirs);
}

static bool read_state(struct b4ns_oci_handover *handover, JsonObject *root, GError **error)
{
	const char *id, *metadata;
	gint64 pid, state_pid;
	JsonNode *state;

	if (!json_read_number(root, "pid", G_MAXINT, &pid, error) ||
	    !json_read_string(root, "metadata", &metadata, error) ||
	    !json_read_member(root, "state", JSON_TYPE_OBJECT, &state, error))
		return false;
	if (!state)
		return fail(error, "it has no \"state\"");
	if (!json_read_string(json_node_get_object(state), "id", &id, error) ||
	    !json_read_number(json_node_get_object(state), "pid", G_MAXINT, &state_pid, error))
		return false;
	if (!id || !*id)
		return fail(error, "its \"state\" has no \"id\"");
	handover->id = text_cut(id, LONGEST_ID);
	handover->pid = (pid_t)(pid ? pid : state_pid);
	settings_add_annotations(handover->settings, json_node_get_object(state));
	b4ns_oci_settings_add_metadata(handover->settings, metadata ? metadata : "", NULL);
	return translate_pid(handover, error);
}

static bool read_message(struct b4ns_oci_handover *handover, GError **error)
{
	g_autoptr(JsonObject) root = json_read_object(handover->text, handover->scanned, error);
	JsonArray *names;
	guint index = 0;

	if (!root || !json_read_list(root, "fds", G_TYPE_STRING, &names, error))
		return false;
	if (!json_list_has(names, "seccompFd"))
		return fail(error, "\"fds\" does not name a \"seccompFd\"");
	while (!g_str_equal(json_array_get_string_element(names, index), "seccompFd"))
		index++;
	if (!read_state(handover, root, error))
		return false;
	if (handover->kept_fd < 0 && index >= handover->fd_count)
		return fail(error, "container %.64s: no seccompFd came with the message",
			    handover->id);
	handover->notify_fd = handover->kept_fd < 0 ? handover->fds[index] : handover->kept_fd;
	return true;
}

/* It also stops at what cannot be JSON, for json_read_object() to name. */
static void find_end(struct b4ns_oci_handover *handover)
{
	while (handover->scanned < handover->length && !handover->is_complete) {
		char next = handover->text[handover->scanned++];

		if (!handover->in_string)
			handover->depth += (next == '{' || (next == '[' && handover->depth)) -
					   (next == '}' || next == ']');
		handover->in_string ^= next == '"' && !handover->escaped;
		handover->escaped = next == '\\' && !handover->escaped;
		handover->is_complete = !next || handover->depth > JSON_DEEPEST ||
					(handover->depth <= 0 && !g_ascii_isspace(next));
	}
}

static bool receive(struct b4ns_oci_handover *handover, GError **error)
{
	if (handover->is_complete)
		return handover->notify_fd >= 0 || fail(error, "the message was malformed");
	if (handover->scanned == handover->length && handover->length <= LARGEST_MESSAGE &&
	    !read_piece(handover, error))
		return false;
	find_end(handover);
	if (handover->scanned > LARGEST_MESSAGE)
		return fail_with(error, EMSGSIZE, "the message is larger than 4 MiB");
	return !handover->is_complete || read_message(handover, error);
}

int b4ns_oci_handover_receive(struct b4ns_oci_handover *handover, char **error)
{
	g_autoptr(GError) failure = NULL;

	return receive(handover, &failure) ? handover->is_complete : error_export(failure, error);
}

const char *b4ns_oci_handover_get_id(const struct b4ns_oci_handover *handover)
{
	return handover->id;
}

pid_t b4ns_oci_handover_get_pid(const struct b4ns_oci_handover *handover)
{
	return handover->pid;
}

int b4ns_oci_handover_get_notify_fd(const struct b4ns_oci_handover *handover)
{
	return handover->notify_fd;
}

int handover_get_first_fd(const struct b4ns_oci_handover *handover)
{
	return handover->notify_fd < 0 && handover->fd_count ? handover->fds[0] :
							       handover->notify_fd;
}

struct b4ns_oci_settings *b4ns_oci_handover_get_settings(const struct b4ns_oci_handover *handover)
{
	return handover->settings;
}
