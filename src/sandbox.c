/* The worker reads what containers write, so it keeps no more rights than its work needs. */
#include "sandbox.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/capability.h>

#include "common/cli.h"
#include "daemon.h"

/*
 * Ordinarily we have none: owning the containers' user namespaces is enough. Inside the engine's
 * own namespace we start with all, and need these to look into containers and to act as them.
 */
static const cap_value_t needed_capabilities[] = {
	CAP_DAC_OVERRIDE, CAP_KILL,	 CAP_NET_ADMIN,	 CAP_NET_BIND_SERVICE, CAP_SETGID,
	CAP_SETUID,	  CAP_SYS_ADMIN, CAP_SYS_CHROOT, CAP_SYS_PTRACE,
};

/* Names that an architecture lacks are skipped. Above all, there is no exec, ptrace or mount. */
static const char allowed_calls[] =
	/* memory, time and signals */
	"brk mmap mmap2 munmap mremap mprotect madvise futex futex_time64 sched_yield getrandom "
	"sched_getaffinity sched_getattr sched_setattr clock_gettime clock_gettime64 gettimeofday nanosleep clock_nanosleep "
	"clock_getres clock_getres_time64 "
	"clock_nanosleep_time64 timer_create timer_settime timer_settime64 timer_delete "
	"timerfd_create timerfd_settime timerfd_settime64 "
	"timerfd_gettime timerfd_gettime64 rt_sigaction rt_sigprocmask rt_sigreturn sigreturn "
	"rt_sigtimedwait rt_sigtimedwait_time64 sigaltstack signalfd4 restart_syscall tgkill tkill kill membarrier "
	/* descriptors and files */
	"read readv write writev fgetxattr pread64 pwrite64 lseek _llseek close close_range dup dup3 fcntl fcntl64 ioctl "
	"open openat openat2 access faccessat faccessat2 readlink readlinkat getdents64 stat stat64 lstat "
	"lstat64 fstat fstat64 newfstatat fstatat64 statx unlink unlinkat mkdir mkdirat fchmod ftruncate "
	"ftruncate64 memfd_create pipe2 splice poll ppoll ppoll_time64 epoll_create1 epoll_ctl "
	"epoll_wait epoll_pwait eventfd2 "
	"umask prlimit64 getrlimit ugetrlimit inotify_init1 inotify_add_watch inotify_rm_watch "
	/* sockets */
	"socket socketpair bind listen accept4 connect shutdown getsockname getpeername getsockopt "
	"setsockopt send sendto sendmsg sendmmsg recv recvfrom recvmsg recvmmsg recvmmsg_time64 "
	/* containers' processes, and our threads and helpers */
	"pidfd_open pidfd_getfd pidfd_send_signal process_vm_readv process_vm_writev kcmp clone "
	"rseq set_robust_list wait4 waitid exit exit_group getpid getppid gettid geteuid geteuid32 getgroups "
	"getgroups32 setns chroot fchdir setgroups setgroups32 setresuid setresuid32 setresgid "
	"setresgid32 setfsuid setfsuid32 setfsgid setfsgid32 capget capset prctl seccomp "
	"landlock_restrict_self"
#ifdef __SANITIZE_ADDRESS__
	" ptrace getdents" /* for the leak check */
#endif
	;

/* libcurl, its resolver's threads, and the TLS library. */
static const char cluster_calls[] = "uname sysinfo pipe getuid getuid32 getgid "
				    "getgid32 getegid getegid32 getcwd";

static int drop_capabilities(void)
{
	cap_t held = cap_get_proc(), kept = cap_init();
	int result;

	for (size_t i = 0; i < G_N_ELEMENTS(needed_capabilities); i++) {
		cap_flag_value_t value = CAP_CLEAR;

		cap_get_flag(held, needed_capabilities[i], CAP_PERMITTED, &value);
		cap_set_flag(kept, CAP_PERMITTED, 1, &needed_capabilities[i], value);
		cap_set_flag(kept, CAP_EFFECTIVE, 1, &needed_capabilities[i], value);
	}
	result = cap_set_proc(kept) < 0 ? -errno : 0;
	cap_free(held);
	cap_free(kept);
	return result;
}

/* Loading sets no_new_privs. ENOSYS is what a newer libc takes as a hint to try an older call. */
static int load_filter(bool with_cluster)
{
	g_autofree char *all =
		g_strjoin(" ", allowed_calls, with_cluster ? cluster_calls : NULL, NULL);
	g_auto(GStrv) names = g_strsplit(all, " ", -1);
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int result = filter ? seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1) : -ENOMEM;

	for (GStrv name = names; result == 0 && *name; name++) {
		int number = seccomp_syscall_resolve_name(*name);

		if (number != __NR_SCMP_ERROR)
			result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
	}
	if (result == 0)
		result = seccomp_load(filter);
	seccomp_release(filter);
	return result;
}

void sandbox_enter(bool with_cluster)
{
	int result = drop_capabilities();

	if (result == 0)
		result = load_filter(with_cluster);
	if (result < 0)
		cli_die(EXIT_CANNOT_START, "cannot drop privileges: %s", g_strerror(-result));
}
