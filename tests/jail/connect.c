/* connect PORT: connects to that TCP port of 127.0.0.1. */
#include "report.h"
#include <arpa/inet.h>

int main(int, char **argv) {
    struct sockaddr_in peer = {.sin_family = AF_INET, .sin_port = htons(atoi(argv[1]))};
    peer.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    int failed = fd < 0 || connect(fd, (struct sockaddr *)&peer, sizeof peer);
    puts(outcome(failed));
    return failed;
}
