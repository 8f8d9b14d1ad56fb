/* The baseline. For each byte on stdin it forks, execs its arguments and waits, then prints the
 * nanoseconds that took. It is C because Rust's Command spawns without a plain fork. */
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: bare-fork PROGRAM [ARG...]\n", stderr);
        return 2;
    }
    while (getchar() != EOF) {
        int status;
        long long began = now();
        pid_t child = fork();
        if (child == 0) {
            execve(argv[1], argv + 1, environ);
            _exit(127);
        }
        if (child < 0 || waitpid(child, &status, 0) != child || status != 0) {
            fprintf(stderr, "bare-fork: %s failed\n", argv[1]);
            return 1;
        }
        printf("%lld\n", now() - began);
        fflush(stdout);
    }
    return 0;
}
