/* One attempt to deliver one message. These run in a child, and print how it went. What they print
 * is shown to every user, so it never holds the URL. */
#include "hub/notify/delivery.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "config/config.h"
#include "hub/notify/notice.h"

static size_t discard(const char *bytes, size_t size, size_t count, void *context)
{
    (void)bytes, (void)context;
    return size * count;
}

static void post(const char *url, json_object *message)
{
    auto_json json_object *chat = notice_for_chat(message);
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    CURL *curl = curl_easy_init();
    long status = 0;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)NOTICE_DEADLINE);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "rollcall/" VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, curl_slist_append(headers, "Expect:"));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, json_write(chat));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    /* These three are about this one message, which must not hold up those behind it. */
    bool hopeless = status == 400 || status == 413 || status == 422;
    if (status / 100 == 2)
        fputs(DELIVERY_DONE, stdout);
    else if (result != CURLE_OK)
        fputs(curl_easy_strerror(result), stdout);
    else
        printf("%sit answers with status %ld", hopeless ? DELIVERY_REFUSED : "", status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
}

void deliver_to_webhook(const char *address, json_object *message)
{
    char line[4 * KB];
    int error = *address == '/' ? file_read_line(AT_FDCWD, address, line, sizeof line) : 0;
    if (error)
        printf("cannot read %s: %s", address, strerror(-error));
    else if (*address != '/')
        post(address, message);
    else if (config_is_url(line))
        post(line, message);
    else
        printf("the first line of %s is not an http or https URL", address);
}

static int file_of(const char *text)
{
    int fd = memfd_create("notice", 0);
    if (fd >= 0 && (fd_write_all(fd, text, strlen(text)) < 0 || lseek(fd, 0, SEEK_SET) < 0))
        close_pointer(&fd);
    return fd;
}

__attribute__((noreturn)) static void become_command(const char *command, json_object *message)
{
    char path[32];
    int text = file_of(text_or(json_text(message, "text"), ""));
    int json = file_of(json_write(message));
    snprintf(path, sizeof path, "/dev/fd/%d", json);
    setpgid(0, 0);
    signal(SIGPIPE, SIG_DFL);
    if (json >= 0 && dup2(text, STDIN_FILENO) >= 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0 &&
        setenv("ROLLCALL_JSON", path, 1) == 0)
        execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(127);
}

/* Waits for the command and not for its output, which a mailer's daemon may keep open. */
void deliver_to_command(const char *command, json_object *message)
{
    int64_t deadline = clock_steady() + NOTICE_DEADLINE;
    int status = 0;
    pid_t pid = fork(), ended = 0;
    if (pid == 0)
        become_command(command, message);
    while (pid > 0 && !(ended = waitpid(pid, &status, WNOHANG)) && clock_steady() < deadline)
        fd_wait(-1, 0, clock_steady() + SECOND / 50);
    if (pid < 0 || ended < 0) {
        printf("it cannot be run: %s", strerror(errno));
    } else if (!ended) {
        kill(-pid, SIGKILL);
        printf("it did not end within %s", text_duration(NOTICE_DEADLINE).text);
    } else if (WIFSIGNALED(status)) {
        printf("it died of signal %d", WTERMSIG(status));
    } else if (status) {
        printf("it exited with %d", WEXITSTATUS(status));
    } else {
        fputs(DELIVERY_DONE, stdout);
    }
}
