/* One file for each network namespace, named by its inode. Few exist, as inodes are reused. */
#include "network.h"

#include <errno.h>
#include <unistd.h>

#include "json.h"
#include "system.h"

#define GROUP "network"
#define FIELD(name, kind)                                   \
	{                                                   \
#name, offsetof(struct network, name), kind \
	}

enum kind { NUMBER, TEXT, LIST };

static const struct {
	const char *key;
	size_t offset;
	enum kind kind;
} fields[] = {
	FIELD(path, TEXT),	  FIELD(waiting, TEXT),	     FIELD(waiting_pid, NUMBER),
	FIELD(ports, LIST),	  FIELD(slow_ports, LIST),   FIELD(given.command, LIST),
	FIELD(given.input, TEXT), FIELD(rest.command, LIST), FIELD(rest.input, TEXT),
	FIELD(withheld, NUMBER),  FIELD(pid, NUMBER),	     FIELD(needed, NUMBER),
	FIELD(taken, NUMBER),	  FIELD(occupied, NUMBER),   FIELD(exit_pipe, NUMBER),
};

/* An earlier namespace with this inode had another path. */
static bool load(struct network *network, guint64 inode)
{
	g_autoptr(GKeyFile) file = g_key_file_new();
	g_autofree char *text = system_reread(network->fd), *path = NULL;

	if (g_key_file_load_from_data(file, text, strlen(text), 0, NULL))
		path = g_key_file_get_string(file, GROUP, "path", NULL);
	if (system_inode(path) != inode)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		void *field = G_STRUCT_MEMBER_P(network, fields[i].offset);
		const char *key = fields[i].key;

		if (fields[i].kind == NUMBER)
			*(int *)field = g_key_file_get_integer(file, GROUP, key, NULL);
		else if (fields[i].kind == TEXT)
			*(char **)field = g_key_file_get_string(file, GROUP, key, NULL);
		else
			*(GStrv *)field = g_key_file_get_string_list(file, GROUP, key, NULL, NULL);
	}
	return true;
}

struct network *network_open(const char *path, bool create)
{
	g_autoptr(network_t) network = g_new0(struct network, 1);
	guint64 inode = system_inode(path);
	g_autofree char *name = g_strdup_printf("network-%" G_GUINT64_FORMAT, inode);

	network->fd = inode ? system_lock(name, create) : -1;
	if (network->fd < 0 || (!load(network, inode) && !create))
		return NULL;
	if (!network->path)
		network->path = g_strdup(path);
	return g_steal_pointer(&network);
}

bool network_save(const struct network *network, GError **error)
{
	g_autoptr(GKeyFile) file = g_key_file_new();
	g_autofree char *text = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		const void *field = G_STRUCT_MEMBER_P(network, fields[i].offset);
		const char *key = fields[i].key;

		if (fields[i].kind == NUMBER)
			g_key_file_set_integer(file, GROUP, key, *(const int *)field);
		else if (fields[i].kind == TEXT && *(char *const *)field)
			g_key_file_set_string(file, GROUP, key, *(char *const *)field);
		else if (fields[i].kind == LIST && *(const GStrv *)field)
			g_key_file_set_string_list(file, GROUP, key, *(const char **const *)field,
						   g_strv_length(*(const GStrv *)field));
	}
	text = g_key_file_to_data(file, NULL, NULL);
	return system_rewrite(network->fd, text) ||
	       fail(error, "cannot write under %s: %s", g_get_user_runtime_dir(),
		    g_strerror(errno));
}

static char *locate_mark(const struct network *network)
{
	g_autofree char *ports = g_strjoinv(",", network->ports);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, ports, -1);
	g_autofree char *name = g_strconcat("shared-", digest, NULL);

	return system_place(name);
}

void network_set_shared(const struct network *network, bool shared)
{
	g_autofree char *path = locate_mark(network);

	if (shared)
		g_file_set_contents(path, "", 0, NULL);
	else
		unlink(path);
}

bool network_was_shared(const struct network *network)
{
	g_autofree char *path = locate_mark(network);

	return g_file_test(path, G_FILE_TEST_EXISTS);
}

void network_close(struct network *network)
{
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		void *field = G_STRUCT_MEMBER_P(network, fields[i].offset);

		if (fields[i].kind == TEXT)
			g_free(*(char **)field);
		else if (fields[i].kind == LIST)
			g_strfreev(*(GStrv *)field);
	}
	fd_close(&network->fd);
	g_free(network);
}
