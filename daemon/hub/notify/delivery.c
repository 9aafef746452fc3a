/* What these print is shown to every user, so it never holds the URL. */
#include "hub/notify/delivery.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/spawn.h"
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
    /* These statuses reject this one message, which must not block the queue. */
    bool permanent = status == 400 || status == 413 || status == 422;
    if (status / 100 == 2)
        fputs(DELIVERY_DONE, stdout);
    else if (result != CURLE_OK)
        fputs(curl_easy_strerror(result), stdout);
    else
        printf("%sit answers with status %ld", permanent ? DELIVERY_REFUSED : "", status);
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
    int fd = memfd_create("notice", MFD_CLOEXEC);
    if (fd >= 0 && (fd_write_all(fd, text, strlen(text)) < 0 || lseek(fd, 0, SEEK_SET) < 0))
        close_pointer(&fd);
    return fd;
}

/* Waits for the command and not for its output, which a mailer's daemon may keep open. */
void deliver_to_command(const char *command, json_object *message)
{
    DECODED(notification, decoded, message);
    auto_close int text = file_of(text_or(decoded.text, ""));
    auto_close int json = file_of(json_write(message));
    auto_free char *path = text_format("/dev/fd/%d", SPAWN_EXTRA_FD);
    struct spawn setup = {text, STDERR_FILENO, STDERR_FILENO, json, SPAWN_NEW_GROUP};
    char *argv[] = {"sh", "-c", (char *)command, NULL};
    int status = 0;
    pid_t pid = text < 0 || json < 0 || setenv("ROLLCALL_JSON", path, 1) < 0
                    ? -errno
                    : spawn_program(&setup, "/bin/sh", argv, environ);
    if (pid < 0) {
        printf("it cannot be run: %s", strerror(-pid));
    } else if (!spawn_wait(pid, &status, NOTICE_DEADLINE)) {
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
