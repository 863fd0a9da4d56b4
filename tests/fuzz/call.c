/*
 * Decoding a call: the registers, then the memory that they point into. The "container" is this
 * process, whose input lies at a fixed low address, as a 32-bit program's would.
 *
 * The input is a byte for the call, a byte for the ABI, and 32-bit words: six registers and then
 * memory. A word below 4096 whose lowest bit is set points at that offset, less the bit.
 */
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "model/context.h"
#include "notify/decode.h"
#include "notify/message.h"

enum { BASE = 0x10000000, PAGE = 4096, REGISTERS = 6 };

static uint32_t *load_memory(const uint8_t *data, size_t size)
{
	static uint32_t *memory;

	if (!memory)
		// NOLINTNEXTLINE(performance-no-int-to-ptr)
		memory = mmap((void *)BASE, PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	g_assert_true(memory != MAP_FAILED);
	memset(memory, 0, PAGE);
	memcpy(memory, data, MIN(size, PAGE));
	for (size_t i = 0; i < PAGE / sizeof(*memory); i++)
		if (memory[i] < PAGE && (memory[i] & 1) && memory[i] > REGISTERS * sizeof(*memory))
			memory[i] += BASE - 1;
	return memory;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "connect", "sendto", "sendmsg", "sendmmsg",
					     "socketcall" };
	static struct b4ns_context context;
	static struct b4ns_container container = { .context = &context };
	struct slot slot = { 0 };
	struct call call = { .container = &container, .slot = &slot, .sock = SOCK_INIT };
	g_auto(message_t) message = { 0 };
	const uint32_t *memory;
	const char *name;

	if (size < 2)
		return 0;
	if (!container.channels)
		container.channels = channels_new(&container, NULL);
	memory = load_memory(data + 2, size - 2);
	name = names[data[0] % G_N_ELEMENTS(names)];
	slot.request.data.arch =
		data[1] & 1 || g_str_equal(name, "socketcall") ? SCMP_ARCH_X86 : SCMP_ARCH_X86_64;
	slot.request.data.nr = seccomp_syscall_resolve_name_arch(slot.request.data.arch, name);
	for (size_t i = 0; i < REGISTERS; i++)
		slot.request.data.args[i] = memory[i];
	call.task = tasks_get(container.channels->tasks, getpid());
	call.sock.type = data[1] & 2 ? SOCK_STREAM : SOCK_DGRAM;
	if (decode_call(&call) < 0)
		return 0;
	if (call.kind == CALL_CONNECT)
		call_read_address(&call, call.args[1], (int)call.args[2]);
	if (call.kind >= CALL_SENDTO && call.kind <= CALL_SENDMMSG &&
	    message_read_address(&call) == 0 && message_read(&call, &message) == 0)
		g_assert_cmpuint(message.data->len, <=, MAX_SEND);
	g_assert_cmpuint(call.address.length, <=, sizeof(call.address.storage));
	return 0;
}
