/*
 * Turns a hand-over into an exec of a known container, a new member of a pod, or a new container.
 *
 * A pod's members share a network namespace, so they can reach each other's listeners and pass
 * each other sockets. Neither ports nor guards can then be one member's alone, and so to the core
 * library they are one container.
 */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bypass4netns-oci.h"
#include "error.h"

struct b4ns_container *b4ns_oci_find_pod(const struct b4ns_context *context, pid_t pid)
{
	struct b4ns_container *container;

	for (size_t i = 0; pid && (container = b4ns_context_get_container(context, i)); i++)
		if (b4ns_container_has_process(container, pid))
			return b4ns_container_has_process(container, getpid()) ? NULL : container;
	return NULL;
}

static char *explain(int error, pid_t pid)
{
	if (error == ESRCH)
		return g_strdup_printf("its process %d is gone", pid);
	if (error == EBADF)
		return g_strdup("its seccompFd is not a seccomp notify descriptor");
	if (error == EBUSY)
		return g_strdup("one of its calls has been stuck for a second");
	return g_strdup(error == EMLINK ? "too many execs are running in it" : g_strerror(error));
}

/* Settings come before the filter, so that no crash can leave a filter without its rules. */
static int admit(struct b4ns_oci_handover *handover, struct b4ns_context *context,
		 struct b4ns_config *config, struct b4ns_container **container, char **problem)
{
	struct b4ns_oci_settings *settings = b4ns_oci_handover_get_settings(handover);
	bool is_wrong = config && b4ns_oci_settings_check(settings, context, problem) < 0;
	int fd = b4ns_oci_handover_get_notify_fd(handover), applied, result;
	pid_t pid = b4ns_oci_handover_get_pid(handover);
	bool joins = *container != NULL;

	/* To refuse its connections would cut off the pod's other members too. */
	if (is_wrong && joins)
		return -EINVAL;
	g_clear_pointer(problem, g_free);
	applied = config ? b4ns_oci_settings_apply(settings, context, config, problem) : 0;
	if (applied == -EINVAL && !is_wrong) /* a rule is one too many */
		return applied;
	result = joins ? b4ns_container_add_notify_fd(*container, fd) :
			 b4ns_container_attach(context, config, fd, pid, 0, container);
	if (result < 0) {
		g_free(*problem);
		*problem = explain(-result, pid);
		return result;
	}
	if (!joins)
		b4ns_container_set_name(*container, b4ns_oci_handover_get_id(handover));
	if (is_wrong)
		return B4NS_OCI_ADMITTED_BLOCKED;
	return applied < 0 ? B4NS_OCI_ADMITTED_WITHOUT_PORT : B4NS_OCI_ADMITTED;
}

int b4ns_oci_handover_admit(struct b4ns_oci_handover *handover, struct b4ns_context *context,
			    struct b4ns_config *config, struct b4ns_container **container,
			    char **error)
{
	g_autofree char *problem = NULL;
	int result = admit(handover, context, config, container, &problem);

	if (problem && error)
		*error = g_steal_pointer(&problem);
	return result;
}

/*
 * Only a waiting call proves that a process is under the filter: the pid in a runtime's message may
 * be of another PID namespace. The caller is a thread, which has a folder in /proc but no pidfd.
 */
bool b4ns_oci_kill_caller(int notify_fd)
{
	struct pollfd state = { notify_fd, POLLIN, 0 };
	struct seccomp_notif call = { 0 };
	char path[32];
	int thread;

	poll(&state, 1, 0);
	if (state.revents != POLLIN || ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
		return !(state.revents & (POLLHUP | POLLNVAL));
	g_snprintf(path, sizeof(path), "/proc/%u", call.pid);
	thread = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) == 0)
		syscall(SYS_pidfd_send_signal, thread, SIGKILL, NULL, 0);
	if (thread >= 0)
		close(thread);
	ioctl(notify_fd, SECCOMP_IOCTL_NOTIF_SEND,
	      &(struct seccomp_notif_resp){ .id = call.id, .error = -EACCES });
	return true;
}
