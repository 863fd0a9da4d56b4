/* The table of traps as a loaded filter, for an embedder that starts the program itself. */
#include <errno.h>
#include <glib.h>
#include <seccomp.h>
#include <sys/capability.h>

#include "profile/traps.h"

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

static int build_and_load(scmp_filter_ctx filter, unsigned int levels)
{
	const struct b4ns_trap *trap;
	int result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, !has_sys_admin());

	if (result == 0)
		result = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
	/* Before Linux 5.16, any filter would otherwise slow the program by a mitigation. */
	if (result == 0)
		result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
	for (const uint32_t *arch = trap_architectures; result == 0 && *arch; arch++)
		result = seccomp_arch_add(filter, *arch);
	for (size_t i = 0; result == 0 && (trap = b4ns_trap_get(i)); i++)
		if (!(trap->level & ~levels))
			result = add_trap(filter, trap);
	if (result == 0)
		result = seccomp_load(filter);
	return result < 0 ? result : seccomp_notify_fd(filter);
}

int b4ns_filter_load(void)
{
	return b4ns_filter_load_with(B4NS_TRAPS_BASIC);
}

int b4ns_filter_load_with(unsigned int levels)
{
	scmp_filter_ctx filter;
	int result;

	/* libseccomp remembers a listener, even across fork, and would hand out that one again. */
	seccomp_reset(NULL, 0);
	filter = seccomp_init(SCMP_ACT_ALLOW);
	if (!filter)
		return -ENOMEM;
	result = build_and_load(filter, levels);
	seccomp_release(filter);
	return result;
}
