/* try read|write|exec PATH...: prints the outcome of that for each path. */
#include "report.h"
#include <fcntl.h>
#include <spawn.h>

int main(int argc, char **argv) {
    int flags = strcmp(argv[1], "write") ? O_RDONLY : O_WRONLY | O_CREAT;
    for (int i = 2; i < argc; i++) {
        char *command[] = {argv[i], 0};
        if (strcmp(argv[1], "exec"))
            puts(outcome(open(argv[i], flags, 0600) < 0));
        else
            puts(outcome((errno = posix_spawn(0, argv[i], 0, 0, command, environ))));
    }
}
