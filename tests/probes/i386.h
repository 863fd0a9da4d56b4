/* Lets a 64-bit x86 program make the system calls of a 32-bit one. */
#pragma once

#include <errno.h>
#include <stdint.h>

enum { SOCKETCALL = 102 };

/* Returns the result, or a negative errno. */
static inline int enter(int number, const uint32_t *args)
{
	int result;

	/* The red zone is stepped over, since the sixth argument goes in the frame pointer. */
	__asm__ volatile(
		"sub $128, %%rsp; push %%rbp; mov %k7, %%ebp; int $0x80; pop %%rbp; add $128, %%rsp"
		: "=a"(result)
		: "a"(number), "b"(args[0]), "c"(args[1]), "d"(args[2]), "S"(args[3]), "D"(args[4]),
		  "r"(args[5])
		: "memory", "r8", "r9", "r10", "r11");
	errno = result < 0 ? -result : 0;
	return result;
}
