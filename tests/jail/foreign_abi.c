/* foreign_abi native|x32|i386: calls getpid through that ABI. */
#include "report.h"
#include <sys/syscall.h>

int main(int, char **argv) {
    long i386_getpid = 20, x32_bit = 0x40000000;
    if (!strcmp(argv[1], "i386"))
        __asm__ volatile("int $0x80" : "+a"(i386_getpid) : : "r8", "r9", "r10", "r11", "memory");
    else
        syscall(SYS_getpid | (strcmp(argv[1], "x32") ? 0 : x32_bit));
    puts("survived");
}
