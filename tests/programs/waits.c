/* Waits in epoll_wait, which fails if a tracer so much as looks at the process, and then says so.
 * Built without optimization, its functions go by the frame pointer. */
#include <stdio.h>
#include <sys/epoll.h>

static void wait_for_events(void)
{
    struct epoll_event event;
    int events = epoll_create1(0);
    fputs("waiting\n", stderr);
    epoll_wait(events, &event, 1, -1);
    fputs("interrupted\n", stderr);
}

int main(void)
{
    wait_for_events();
    return 1;
}
