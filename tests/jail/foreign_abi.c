/* foreign_abi native|x32|32-bit: calls getpid through that ABI, and prints "survived". */
#include "report.h"
#include <elf.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifdef __x86_64__
static void call_as_32_bit(char **) {
    long getpid = 20;
    __asm__ volatile("int $0x80" : "+a"(getpid) : : "r8", "r9", "r10", "r11", "memory");
}
#else
/* Only an execve leads to AArch32, so this becomes a program that does the same there. */
static void call_as_32_bit(char **argv) {
    enum { BASE = 0x10000, HEADERS = sizeof(Elf32_Ehdr) + sizeof(Elf32_Phdr) };
    struct { Elf32_Ehdr file; Elf32_Phdr segment; uint32_t code[10]; char text[12]; } program = {
        {{0x7f, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT}, ET_EXEC, EM_ARM, EV_CURRENT, BASE + HEADERS,
         sizeof(Elf32_Ehdr), 0, EF_ARM_EABI_VER5, sizeof(Elf32_Ehdr), sizeof(Elf32_Phdr), 1, 0, 0, 0},
        {PT_LOAD, 0, BASE, BASE, sizeof program, sizeof program, PF_R | PF_X, BASE},
        {0xe3a07014, 0xef000000,                                     /* getpid() */
         0xe3a00001, 0xe28f1014, 0xe3a02009, 0xe3a07004, 0xef000000, /* write(1, text, 9) */
         0xe3a00000, 0xe3a07001, 0xef000000},                        /* exit(0) */
        "survived\n",
    };
    int file = memfd_create("aarch32", 0);
    if (write(file, &program, sizeof program) > 0) fexecve(file, argv, environ);
    puts(outcome(1));
    exit(1);
}
#endif

int main(int, char **argv) {
    long x32_bit = 0x40000000;
    if (!strcmp(argv[1], "32-bit"))
        call_as_32_bit(argv);
    else
        syscall(SYS_getpid | (strcmp(argv[1], "x32") ? 0 : x32_bit));
    puts("survived");
}
