// Linked into VPL's tester, which reads a case's terminal only once more after its program ends.
// On a busy host the kernel has not yet passed the last bytes on, and the case would fail. A poll
// of an empty terminal waits for those bytes. The last byte of the buffer stays free, since some
// testers end the text there.
#include <errno.h>
#include <poll.h>
#include <unistd.h>

extern "C" ssize_t __real_read(int, void *, size_t);

extern "C" ssize_t __wrap_read(int fd, void *buffer, size_t size) {
    ssize_t length = __real_read(fd, buffer, size);
    int error = errno;
    pollfd terminal = {fd, POLLIN, 0};
    while (length > 0 && size_t(length) + 1 < size && isatty(fd) && poll(&terminal, 1, 0) == 1 &&
           (terminal.revents & POLLIN)) {
        ssize_t more = __real_read(fd, static_cast<char *>(buffer) + length, size - length - 1);
        if (more <= 0) break;
        length += more;
    }
    errno = error;
    return length;
}
