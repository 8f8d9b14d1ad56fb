/* queue: sends itself a POSIX message, and waits to be notified of it in a thread. */
#include "report.h"

#include <fcntl.h>
#include <mqueue.h>
#include <semaphore.h>
#include <signal.h>

static sem_t done;

static void notified(union sigval) {
    puts("notified");
    sem_post(&done);
}

int main(void) {
    char message[8192] = {0};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notified};
    mqd_t queue = mq_open("/queue", O_CREAT | O_EXCL | O_RDWR, 0600, NULL);
    if (queue < 0 || sem_init(&done, 0, 0) || mq_notify(queue, &event)) return 1;
    if (mq_send(queue, "hi", 2, 0) || sem_wait(&done)) return 2;
    if (mq_receive(queue, message, sizeof message, NULL) < 0) return 3;
    puts(message);
    return mq_unlink("/queue");
}
