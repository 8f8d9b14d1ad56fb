/* hold_pipe: sleeps in a splice on each of its three streams, which in the kernel would hold their pipes'
 * locks. It needs some input. Each sleep ends after two minutes. */
#include "report.h"

#include <fcntl.h>
#include <sys/socket.h>

int main(void) {
    int ends[2];
    struct timeval timeout = {120, 0};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return 2;
    if (setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout)) return 2;
    if (setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout)) return 2;
    while (send(ends[0], ends, sizeof ends, MSG_DONTWAIT) > 0) {}
    if (!fork()) return splice(0, NULL, ends[0], NULL, 1, 0) < 0;
    if (!fork()) return splice(ends[0], NULL, 2, NULL, 1, 0) < 0;
    puts("ready");
    fflush(stdout);
    sleep(1);
    puts("last");
    fflush(stdout);
    puts(outcome(splice(ends[0], NULL, 1, NULL, 1, 0) < 0));
}
