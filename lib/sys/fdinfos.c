/*
 * Opening an fdinfo file costs several times as much as reading it. An open one describes whatever
 * has its number now, and a busy program uses the same few numbers again and again. So the files
 * stay open for a moment. One whose thread has gone cannot be read, and is opened anew.
 */
#include "sys/fdinfos.h"

#include "sys/bounds.h"
#include "sys/fd.h"
#include "sys/proc.h"

enum { KEPT_FOR_US = G_USEC_PER_SEC, NUMBERS_PER_THREAD = 37 };

struct kept {
	pid_t tid;
	int number, file;
};

struct fdinfos {
	struct loop *loop;
	struct timer *expiry;
	struct kept all[MAX_FDINFOS];
};

struct fdinfos *fdinfos_new(struct loop *loop)
{
	struct fdinfos *fdinfos = g_new0(struct fdinfos, 1);

	fdinfos->loop = loop;
	for (size_t i = 0; i < MAX_FDINFOS; i++)
		fdinfos->all[i].file = -1;
	return fdinfos;
}

static void close_all(void *data)
{
	struct fdinfos *fdinfos = data;

	for (size_t i = 0; i < MAX_FDINFOS; i++)
		fd_clear(&fdinfos->all[i].file);
}

void fdinfos_free(struct fdinfos *fdinfos)
{
	timer_cancel(&fdinfos->expiry);
	close_all(fdinfos);
	g_free(fdinfos);
}

int fdinfos_read(struct fdinfos *fdinfos, pid_t tid, int fd, char *text, size_t size)
{
	struct kept *kept =
		&fdinfos->all[((size_t)tid * NUMBERS_PER_THREAD + (size_t)fd) % MAX_FDINFOS];
	int length = kept->tid == tid && kept->number == fd ?
			     procfs_read_start(kept->file, text, size) :
			     -1;

	if (length >= 0)
		return length;
	fd_clear(&kept->file);
	*kept = (struct kept){ tid, fd, procfs_open_fdinfo(tid, fd) };
	if (!fdinfos->expiry)
		timer_start(fdinfos->loop, &fdinfos->expiry, g_get_monotonic_time() + KEPT_FOR_US,
			    close_all, fdinfos);
	return procfs_read_start(kept->file, text, size);
}
