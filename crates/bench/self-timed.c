/* Repeats one operation, and prints the nanoseconds that each repeat took. It times itself, so
 * the start of its sandbox is no part of the figure. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int compute(void) {
    unsigned long state = 1;
    for (int i = 0; i < 1000; i++) {
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }
    return 0;
}

static int ask_parent(void) { return (int)syscall(SYS_getppid); }

static int ask_flags(void) { return fcntl(STDOUT_FILENO, F_GETFD); }

static int open_and_close(void) {
    int file = open("/usr/bin/true", O_RDONLY);
    return file < 0 ? file : close(file);
}

static const struct {
    const char *name;
    int (*perform)(void);
    long repeats;
} OPERATIONS[] = {
    /* About a period of the CPU quota, so that throttling would show. */
    {"compute", compute, 100000},
    {"getppid", ask_parent, 40000},
    {"fcntl", ask_flags, 40000},
    {"open", open_and_close, 5000},
};

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 2 && i < sizeof OPERATIONS / sizeof *OPERATIONS; i++) {
        if (strcmp(argv[1], OPERATIONS[i].name) != 0) continue;
        struct timespec began, ended;
        clock_gettime(CLOCK_MONOTONIC, &began);
        for (long repeat = 0; repeat < OPERATIONS[i].repeats; repeat++) {
            if (OPERATIONS[i].perform() < 0) {
                perror(argv[1]);
                return 1;
            }
        }
        clock_gettime(CLOCK_MONOTONIC, &ended);
        double took = (ended.tv_sec - began.tv_sec) * 1e9 + (ended.tv_nsec - began.tv_nsec);
        printf("%.3f\n", took / OPERATIONS[i].repeats);
        return 0;
    }
    fputs("usage: self-timed compute|getppid|fcntl|open\n", stderr);
    return 2;
}
