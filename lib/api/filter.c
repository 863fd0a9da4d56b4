/* The table of traps as a loaded filter, for an embedder that starts the program itself. */
#include <errno.h>
#include <glib.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "policy/traps.h"
#include "sys/fd.h"
#include "sys/kernel.h"

static bool has_sys_admin(void)
{
	cap_t held = cap_get_proc();
	cap_flag_value_t value = CAP_CLEAR;

	cap_get_flag(held, CAP_SYS_ADMIN, CAP_EFFECTIVE, &value);
	cap_free(held);
	return value == CAP_SET;
}

static int add_trap(scmp_filter_ctx filter, const struct b4ns_trap *trap)
{
	uint32_t action = trap->error ? SCMP_ACT_ERRNO((uint32_t)trap->error) : SCMP_ACT_NOTIFY;
	struct scmp_arg_cmp conditions[MAX_CONDITIONS + 1];
	unsigned int count = 0;

	for (; count < MAX_CONDITIONS && trap->conditions[count].mask; count++) {
		const struct trap_condition *from = &trap->conditions[count];

		conditions[count] = (struct scmp_arg_cmp){ from->argument, SCMP_CMP_MASKED_EQ,
							   from->mask, from->value };
	}
	if (trap->minimum.value)
		conditions[count++] = (struct scmp_arg_cmp){ trap->minimum.argument, SCMP_CMP_GE,
							     trap->minimum.value };
	return seccomp_rule_add_array(filter, action, seccomp_syscall_resolve_name(trap->syscall),
				      count, conditions);
}

/* libseccomp can load a filter with WAIT_KILLABLE_RECV only from 2.6 on. */
static int load(scmp_filter_ctx filter)
{
	/* Before Linux 5.16, any filter would slow the program by a mitigation but for SPEC_ALLOW.
	 */
	unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
	struct sock_filter code[BPF_MAXINSNS];
	auto_fd file = or_errno(memfd_create("filter", MFD_CLOEXEC));
	int result = file < 0 ? file : seccomp_export_bpf(filter, file);
	struct sock_fprog program = { .filter = code };

	if (result == 0)
		result = or_errno(pread(file, code, sizeof(code), 0));
	if (result < 0)
		return result;
	fd_clear(&file);
	program.len = (unsigned short)((size_t)result / sizeof(*code));
	if (!has_sys_admin() && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -errno;
	result = or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				  flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program));
	/* That flag came with Linux 5.19. */
	return result == -EINVAL ?
		       or_errno(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program)) :
		       result;
}

static int build_and_load(scmp_filter_ctx filter, unsigned int levels)
{
	const struct b4ns_trap *trap;
	int result = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);

	for (const uint32_t *arch = trap_architectures; result == 0 && *arch; arch++)
		result = seccomp_arch_add(filter, *arch);
	for (size_t i = 0; result == 0 && (trap = b4ns_trap_get(i)); i++)
		if (b4ns_trap_is_in(trap, levels))
			result = add_trap(filter, trap);
	return result < 0 ? result : load(filter);
}

int b4ns_filter_load(void)
{
	return b4ns_filter_load_with(B4NS_TRAPS_BASIC);
}

int b4ns_filter_load_with(unsigned int levels)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int result;

	if (!filter)
		return -ENOMEM;
	result = build_and_load(filter, levels);
	seccomp_release(filter);
	return result;
}
