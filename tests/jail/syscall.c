/* syscall NUMBER[,ARG...]...: makes each call, and prints its outcome. Missing arguments are 0. */
#include "report.h"

int main(int argc, char **argv) {
    pid_t self = getpid();
    for (int call = 1; call < argc; call++) {
        long word[7] = {0};
        for (int i = 0; i < 7 && argv[call]; i++) word[i] = strtol(strsep(&argv[call], ","), 0, 0);
        long result = syscall(word[0], word[1], word[2], word[3], word[4], word[5], word[6]);
        if (getpid() != self) _exit(0);
        puts(outcome(result < 0));
        fflush(stdout);
    }
}
