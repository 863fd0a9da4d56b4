/* Reads the arguments of sendto, sendmsg and sendmmsg from a caller of either word size. */
#include "notify/message.h"

#include <string.h>
#include <sys/uio.h>

#include "sys/fd.h"

enum { MAX_CONTROL = 20480, MAX_PASSED_FDS = 253 };

/* The fields of struct msghdr, each of which takes a word. */
enum { NAME, NAME_LENGTH, VECTOR, VECTOR_LENGTH, CONTROL, CONTROL_LENGTH, FLAGS, HEADER_WORDS };

static size_t word_size_of(const struct call *call)
{
	return call->narrow ? sizeof(uint32_t) : sizeof(uint64_t);
}

static uint64_t word_at(const uint8_t *bytes, size_t word_size)
{
	uint32_t narrow;
	uint64_t wide;

	if (word_size == sizeof(narrow)) {
		memcpy(&narrow, bytes, sizeof(narrow));
		return narrow;
	}
	memcpy(&wide, bytes, sizeof(wide));
	return wide;
}

/* In the array of a sendmmsg, each is followed by a word for its result. */
static int read_header(const struct call *call, uint32_t index, uint64_t header[HEADER_WORDS])
{
	size_t size = word_size_of(call);
	uint8_t bytes[HEADER_WORDS * sizeof(uint64_t)] = { 0 };
	int result = task_read(call->task, call->args[1] + index * (HEADER_WORDS + 1) * size, bytes,
			       HEADER_WORDS * size);

	/* The name's length is an int, at the start of its word. */
	for (size_t i = 0; i < HEADER_WORDS; i++)
		header[i] = word_at(bytes + i * size, i == NAME_LENGTH ? sizeof(uint32_t) : size);
	return result;
}

int message_read_address(struct call *call)
{
	uint64_t header[HEADER_WORDS];
	int result;

	if (call->kind == CALL_SENDTO)
		return call->args[4] ? call_read_address(call, call->args[4], (int)call->args[5]) :
				       0;
	result = read_header(call, 0, header);
	if (result < 0 || !header[NAME])
		return result;
	return call_read_address(
		call, header[NAME],
		MIN((int)header[NAME_LENGTH], (int)sizeof(struct sockaddr_storage)));
}

int message_read_later_address(const struct call *call, uint32_t index, struct raw_address *address)
{
	uint64_t header[HEADER_WORDS];
	int result = read_header(call, index, header);

	if (result < 0 || !header[NAME])
		return result;
	address->length = (socklen_t)MIN(header[NAME_LENGTH], sizeof(address->storage));
	return task_read(call->task, header[NAME], &address->storage, address->length);
}

/* A stream gets a short write of what is beyond our bound. */
static int append(const struct call *call, GByteArray *data, uint64_t pointer, uint64_t size)
{
	guint start = data->len, room = MAX_SEND - start;

	if (size > room && call->sock.type != SOCK_STREAM)
		return -EMSGSIZE;
	g_byte_array_set_size(data, start + (guint)MIN(size, room));
	return data->len == start ?
		       0 :
		       task_read(call->task, pointer, data->data + start, data->len - start);
}

static int read_vector(const struct call *call, GByteArray *data, uint64_t pointer, uint64_t count)
{
	size_t size = word_size_of(call);
	g_autofree uint8_t *vector = NULL;
	int result;

	if (count > UIO_MAXIOV)
		return -EMSGSIZE;
	vector = g_malloc(count * 2 * size);
	result = task_read(call->task, pointer, vector, count * 2 * size);
	for (size_t i = 0; result == 0 && i < count; i++)
		result = append(call, data, word_at(vector + 2 * i * size, size),
				word_at(vector + (2 * i + 1) * size, size));
	return result;
}

/* From control messages whose lengths have word_size bytes. */
static int convert_control(const uint8_t *theirs, size_t size, size_t word_size, GByteArray *ours)
{
	size_t header_size = word_size + 2 * sizeof(int);

	for (size_t at = 0; at + header_size <= size;) {
		uint64_t length = word_at(theirs + at, word_size);
		struct cmsghdr header = { 0 };
		guint start = ours->len;

		if (length < header_size || length > size - at)
			return -EINVAL;
		memcpy(&header.cmsg_level, theirs + at + word_size, sizeof(int));
		memcpy(&header.cmsg_type, theirs + at + word_size + sizeof(int), sizeof(int));
		header.cmsg_len = CMSG_LEN(length - header_size);
		/* A helper may not claim the caller's pid. The kernel adds its own credentials. */
		if (header.cmsg_level != SOL_SOCKET || header.cmsg_type != SCM_CREDENTIALS) {
			g_byte_array_set_size(ours,
					      start + (guint)CMSG_SPACE(length - header_size));
			memset(ours->data + start, 0, ours->len - start);
			memcpy(ours->data + start, &header, sizeof(header));
			memcpy(ours->data + start + CMSG_LEN(0), theirs + at + header_size,
			       length - header_size);
		}
		at += (length + word_size - 1) / word_size * word_size;
	}
	return 0;
}

/* No number of the caller's may be left in: in our table it would be one of our own files. */
static int take_passed_fds(struct call *call, struct message *message)
{
	for (guint at = 0; at < message->control->len;) {
		struct cmsghdr *header = (struct cmsghdr *)(message->control->data + at);
		bool rights = header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS;
		size_t count = rights ? (header->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
		int *fds = (int *)CMSG_DATA(header);

		if (message->fds->len + count > MAX_PASSED_FDS)
			return -EINVAL;
		for (size_t i = 0; i < count; i++) {
			fds[i] = task_take_fd(call->task, fds[i]);
			if (fds[i] < 0)
				return fds[i];
			g_array_append_val(message->fds, fds[i]);
		}
		at += (guint)CMSG_ALIGN(header->cmsg_len);
	}
	return 0;
}

static int read_control(struct call *call, struct message *message, uint64_t pointer, uint64_t size)
{
	g_autofree uint8_t *theirs = NULL;
	int result;

	if (size > MAX_CONTROL)
		return -EMSGSIZE;
	theirs = g_malloc(size);
	result = task_read(call->task, pointer, theirs, size);
	if (result == 0)
		result = convert_control(theirs, size, word_size_of(call), message->control);
	return result < 0 ? result : take_passed_fds(call, message);
}

int message_read(struct call *call, struct message *message)
{
	uint64_t header[HEADER_WORDS];
	int result;

	*message = (struct message){ g_byte_array_new(), g_byte_array_new(),
				     g_array_new(FALSE, FALSE, sizeof(int)) };
	if (call->kind == CALL_SENDTO)
		return append(call, message->data, call->args[1], call->args[2]);
	result = read_header(call, 0, header);
	if (result == 0)
		result = read_vector(call, message->data, header[VECTOR], header[VECTOR_LENGTH]);
	return result < 0 ? result :
			    read_control(call, message, header[CONTROL], header[CONTROL_LENGTH]);
}

void message_clear(struct message *message)
{
	for (guint i = 0; message->fds && i < message->fds->len; i++)
		close(g_array_index(message->fds, int, i));
	g_clear_pointer(&message->fds, g_array_unref);
	g_clear_pointer(&message->data, g_byte_array_unref);
	g_clear_pointer(&message->control, g_byte_array_unref);
}

void message_keep_level(struct message *message, int level)
{
	for (guint at = 0; at < message->control->len;) {
		const struct cmsghdr *header = (struct cmsghdr *)(message->control->data + at);
		guint size = (guint)CMSG_ALIGN(header->cmsg_len);

		if (header->cmsg_level == level)
			at += size;
		else
			g_byte_array_remove_range(message->control, at, size);
	}
}

int message_send(int fd, const struct message *message, struct raw_address *address, int flags)
{
	struct iovec piece = { message->data->data, message->data->len };
	struct msghdr header = { .msg_name = address ? &address->any : NULL,
				 .msg_namelen = address ? address->length : 0,
				 .msg_iov = &piece,
				 .msg_iovlen = 1,
				 .msg_control = message->control->data,
				 .msg_controllen = message->control->len };

	/* With MSG_ZEROCOPY the kernel would go on reading our copy after we have freed it. */
	return or_errno(
		sendmsg(fd, &header, (flags & ~(MSG_FASTOPEN | MSG_ZEROCOPY)) | MSG_NOSIGNAL));
}

int64_t message_report(struct call *call, int sent)
{
	if (call->kind != CALL_SENDMMSG || sent < 0)
		return sent;
	if (call_is_waiting(call))
		task_write(call->task, call->args[1] + HEADER_WORDS * word_size_of(call), &sent,
			   sizeof(sent));
	return 1;
}
