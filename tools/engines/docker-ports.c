/*
 * Whenever a container's gateway changes, Docker removes its ports from RootlessKit and adds them
 * again. RootlessKit could not open them, since the program's switched listener is still there. So
 * we carry out those requests ourselves, by unpublishing and publishing.
 */
#include "docker-ports.h"

#include "docker.h"
#include "rootlesskit.h"
#include "system.h"

/* How long Docker gets to remove the ports of a container that has ended. */
enum { GRACE_US = 3 * G_USEC_PER_SEC };

struct container {
	struct takeover *takeover;
	int process;
	gint64 ended; /* or 0 */
};

static void free_container(void *data)
{
	struct container *container = data;

	takeover_free(container->takeover);
	fd_close(&container->process);
	g_free(container);
}

void docker_ports_init(struct docker_ports *ports, const char *rootlesskit)
{
	ports->rootlesskit = g_strdup(rootlesskit);
	ports->containers = g_ptr_array_new_with_free_func(free_container);
}

void docker_ports_clear(struct docker_ports *ports)
{
	g_free(ports->rootlesskit);
	g_ptr_array_unref(ports->containers);
}

bool docker_ports_take(struct docker_ports *ports, const char *id, pid_t pid, GError **error)
{
	g_autoptr(GArray) mappings = docker_list_mappings(pid);
	struct container *container = g_new(struct container, 1);

	*container = (struct container){ takeover_new(id, pid, mappings, ports->rootlesskit),
					 process_open(pid) };
	g_ptr_array_add(ports->containers, container);
	return takeover_carry_out(container->takeover, ports->rootlesskit, error);
}

static bool is_running(const struct container *container)
{
	return container->process >= 0 && !fd_wait(container->process, 0);
}

static struct forward *get_forward(const struct container *container, guint index)
{
	GArray *forwards = container->takeover->forwards;

	return index < forwards->len ? &g_array_index(forwards, struct forward, index) : NULL;
}

bool docker_ports_remove(struct docker_ports *ports, int id)
{
	for (guint i = 0; i < ports->containers->len; i++) {
		const struct container *container = ports->containers->pdata[i];
		struct forward *forward;

		for (guint k = 0; (forward = get_forward(container, k)); k++) {
			if (forward->id != id || !forward->is_open)
				continue;
			forward->is_open = false;
			if (forward->later_id)
				rootlesskit_remove_port(ports->rootlesskit, forward->later_id,
							NULL);
			else if (is_running(container))
				takeover_publish(container->takeover, NULL);
			return true;
		}
	}
	return false;
}

/*
 * A request does not say for which container it is. Another may have the port once Docker has
 * disconnected this one for good, or has chosen a new host port for it, as it does with "-p 80".
 * In the first case it has no gateway, and in the second it lacks no mapping.
 */
static bool is_due(const struct container *container, const struct forward *forward)
{
	g_autoptr(GArray) mappings = NULL;
	const struct forward *other;
	int lacking = 0;

	if (!is_running(container) || !docker_has_gateway(container->takeover->pid))
		return false;
	mappings = docker_list_mappings(container->takeover->pid);
	for (guint i = 0; (other = get_forward(container, i)); i++)
		lacking += other->container == forward->container;
	for (guint i = 0; i < mappings->len; i++)
		lacking -=
			g_array_index(mappings, struct mapping, i).container == forward->container;
	return lacking > 0;
}

int docker_ports_add(struct docker_ports *ports, JsonObject *spec, GError **error)
{
	for (guint i = 0; i < ports->containers->len; i++) {
		const struct container *container = ports->containers->pdata[i];
		struct forward *forward;

		for (guint k = 0; (forward = get_forward(container, k)); k++) {
			if (forward->is_open || forward->later_id ||
			    !json_object_equal(forward->spec, spec) || !is_due(container, forward))
				continue;
			forward->is_open = true;
			if (!takeover_publish(container->takeover, error))
				forward->is_open = false;
			return forward->id;
		}
	}
	return 0;
}

void docker_ports_list_fds(const struct docker_ports *ports, GArray *fds)
{
	for (guint i = 0; i < ports->containers->len; i++) {
		const struct container *container = ports->containers->pdata[i];
		struct pollfd fd = { container->ended ? -1 : container->process, POLLIN };

		g_array_append_val(fds, fd);
	}
}

static bool has_open_port(const struct container *container)
{
	const struct forward *forward;

	for (guint i = 0; (forward = get_forward(container, i)); i++)
		if (forward->is_open)
			return true;
	return false;
}

int docker_ports_tidy(struct docker_ports *ports)
{
	gint64 now = g_get_monotonic_time();
	int timeout = -1;

	for (guint i = ports->containers->len; i-- > 0;) {
		struct container *container = ports->containers->pdata[i];
		const struct forward *forward;

		if (!container->ended && is_running(container))
			continue;
		if (!container->ended)
			container->ended = now;
		if (has_open_port(container) && now < container->ended + GRACE_US) {
			timeout = GRACE_US / 1000;
			continue;
		}
		for (guint k = 0; (forward = get_forward(container, k)); k++)
			if (forward->later_id)
				docker_ports_remove(ports, forward->id);
		g_ptr_array_remove_index(ports->containers, i);
	}
	return timeout;
}
