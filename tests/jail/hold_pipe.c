/* hold_pipe: tries each call that sleeps on an empty socket while it holds the lock of stdout's
 * pipe, and then a sendfile from a file. The socket's time-out bounds each sleep. */
#include "report.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

int main(void) {
    int ends[2];
    off_t offset = 0;
    struct timeval patience = {1, 0};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return 2;
    if (setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience)) return 2;
    puts(outcome(splice(ends[0], NULL, 1, NULL, 1, 0) < 0));
    puts(outcome(sendfile(1, ends[0], NULL, 1) < 0));
    puts(outcome(sendfile(1, ends[0], &offset, 1) < 0));
    fflush(stdout);
    return sendfile(1, open("/etc/hostname", O_RDONLY), &offset, 99) < 0;
}
