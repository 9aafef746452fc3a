/* Reads its input to the end, or with an argument crashes, in a function that only an image has. */
#include <signal.h>
#include <stdio.h>

static void wait_in_the_image(int crash)
{
    puts("waiting");
    fflush(stdout);
    if (crash)
        raise(SIGSEGV);
    while (getchar() != EOF)
        continue;
}

int main(int argc, char **argv)
{
    (void)argv;
    wait_in_the_image(argc > 1);
    return 0;
}
