/* Credentials for auth/slurm. A thread stands in for Slurm's socket, and gives a token that Slurm
 * 25.11 made. The system tests use the real one. */
#include <arpa/inet.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "client/key_proof.h"
#include "client/slurm_credential.h"
#include "hub/http/replay_cache.h"
#include "support.h"

#define KEY "0123456789abcdef0123456789abcdef"
#define KEY_IN_BASE64 "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY"
#define CLAIM "rollcall request GET /v1/status"

/* Made by sackd with KEY for uid 65534, at NOW: for CLAIM and a nonce, and for a hash as in an RPC.
 */
#define NOW (INT64_C(1798719049) * SECOND)
static const char our_token[] =
    "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJjbHVzdGVyIjoidGVzdCIsImNvbnRleHQiOiJzYWNrIiwiZXhwI"
    "joxNzk4NzE5MTA5LCJnaWQiOjY1NTM0LCJob3N0IjoibG9naW4iLCJpYXQiOjE3OTg3MTkwNDksInBheWxvYWQiOiJ"
    "jbTlzYkdOaGJHd2djbVZ4ZFdWemRDQkhSVlFnTDNZeEwzTjBZWFIxY3lCdWIyNWpaUT09IiwicnVpZCI6NDI5NDk2N"
    "zI5NCwidWlkIjo2NTUzNCwidmVyIjoxMTI2NH0.higZkdzT5oTgs_0oI2SUeQZr4YT3vbkIFrNW4OuUHXk";
static const char rpc_token[] =
    "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJjbHVzdGVyIjoidGVzdCIsImNvbnRleHQiOiJzYWNrIiwiZXhwI"
    "joxNzk4NzE5MTA5LCJnaWQiOjY1NTM0LCJob3N0IjoibG9naW4iLCJpYXQiOjE3OTg3MTkwNDksInBheWxvYWQiOiJ"
    "BbWdnYUNCb0lHZ2dhQ0JvSUdnZ2FDQm9JR2dnYUNCb0lHZ2dhQ0JvSUdnZyIsInJ1aWQiOjQyOTQ5NjcyOTQsInVpZ"
    "CI6NjU1MzQsInZlciI6MTEyNjR9.2IZz5HZsAqjLRY62_Sh8EgQKFosgLfkfHSW68MWWAkg";

static void use_key_file(const char *name, const char *content)
{
    setenv("SLURM_CONF", scratch("slurm.conf"), 1);
    setenv("SLURM_SACK_KEY", scratch("slurm.key"), 1);
    setenv("SLURM_SACK_JWKS", scratch("slurm.jwks"), 1);
    setenv("SLURM_SACK_SOCKET", scratch("sack"), 1);
    scratch_write(name, content);
    chmod(scratch(name), 0600);
}

static struct credential_result keep(struct credential_result result)
{
    if (result.text)
        kept(result.text);
    return result;
}

#define encode(claim, now) keep(slurm_credential_encode(claim, now))
#define decode(text, now) keep(slurm_credential_decode(text, now))

struct stand_in {
    int listener;
    const char *token;
    size_t length; /* as announced */
    unsigned char request[256];
    ssize_t received;
};

static void *give_token(void *context)
{
    struct stand_in *sack = context;
    int fd = accept(sack->listener, NULL, NULL);
    sack->received = recv(fd, sack->request, sizeof sack->request, 0);
    send(fd, &(uint32_t){htonl((uint32_t)sack->length)}, 4, MSG_NOSIGNAL);
    send(fd, sack->token, strlen(sack->token) + 1, MSG_NOSIGNAL);
    close(fd);
    return NULL;
}

/* As a user, who cannot read the key. Afterwards the key is there, as on the hub. */
static struct credential_result encode_by_socket(struct stand_in *sack)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    pthread_t thread;
    use_key_file("slurm.key", "");
    snprintf(address.sun_path, sizeof address.sun_path, "%s", scratch("sack"));
    sack->listener = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(sack->listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(sack->listener, 1), 0);
    assert_int_equal(pthread_create(&thread, NULL, give_token, sack), 0);
    struct credential_result made = encode(CLAIM, NOW);
    pthread_join(thread, NULL);
    close(sack->listener);
    unlink(address.sun_path);
    use_key_file("slurm.key", KEY);
    return made;
}

TEST(test_slurms_token_identifies_a_user_and_its_signature_is_not_sent)
{
    struct stand_in sack = {.token = our_token, .length = sizeof our_token};
    struct credential_result made = encode_by_socket(&sack), read = decode(made.text, NOW);
    assert_int_equal(read.error, 0);
    assert_int_equal(read.uid, 65534);
    assert_string_equal(read.text, CLAIM);
    assert_memory_equal(read.secret, made.secret, AUTH_KEY_BYTES);
    assert_null(strstr(made.text, strrchr(our_token, '.') + 1));
    assert_int_equal(sack.received, 18 + 56);
    assert_memory_equal(sack.request,
                        "\x28\0\0\0\0\x48\0\0\xfa\x01\xff\xff\xff\xfe\0\0\0\x38" CLAIM,
                        18 + strlen(CLAIM));
}

TEST(test_a_token_from_slurms_own_traffic_is_refused)
{
    struct stand_in sack = {.token = rpc_token, .length = sizeof rpc_token};
    assert_contains(decode(encode_by_socket(&sack).text, NOW).why, "not made for Rollcall");
}

TEST(test_a_missing_socket_or_a_bad_reply_gives_no_credential)
{
    struct stand_in replies[] = {{.token = our_token, .length = 0},
                                 {.token = our_token, .length = UINT32_MAX},
                                 {.token = our_token, .length = sizeof our_token + 1},
                                 {.token = "a.b.AAAA", .length = 9}};
    for (size_t i = 0; i < COUNT(replies); i++)
        assert_int_equal(encode_by_socket(&replies[i]).error, -EAGAIN);
    scratch_remove("slurm.key");
    assert_contains(encode(CLAIM, NOW).why, "no slurmd or sackd");
}

TEST(test_a_credential_is_valid_for_five_minutes_either_way)
{
    use_key_file("slurm.key", KEY);
    const char *text = encode(CLAIM, NOW).text;
    assert_int_equal(decode(text, NOW - 5 * MINUTE).uid, geteuid());
    assert_string_equal(decode(text, NOW + 5 * MINUTE).text, CLAIM);
    assert_contains(decode(text, NOW - 5 * MINUTE - SECOND).why, SLURM_ERROR_CLOCKS);
    assert_contains(decode(text, NOW + 5 * MINUTE + SECOND).why, SLURM_ERROR_CLOCKS);
}

TEST(test_any_change_to_a_credential_is_refused)
{
    use_key_file("slurm.key", KEY);
    const char *text = encode(CLAIM, NOW).text;
    for (int i = 0; i < 2000; i++) {
        const char *damaged = random_damage(text);
        assert_int_equal(decode(damaged, NOW).error, text_equal(damaged, text) ? 0 : -EACCES);
    }
}

TEST(test_another_key_an_open_key_and_no_key_are_told_apart)
{
    use_key_file("slurm.key", KEY);
    const char *text = encode(CLAIM, NOW).text;
    chmod(scratch("slurm.key"), 0604);
    assert_contains(decode(text, NOW).why, "open to all users");
    use_key_file("slurm.key", KEY "x");
    assert_contains(decode(text, NOW).why, "not made with the hub's Slurm key");
    scratch_remove("slurm.key");
    assert_contains(decode(text, NOW).why, "there is no slurm.key");
}

static void use_key_set(const char *of_old, const char *of_new)
{
    use_key_file("slurm.jwks",
                 format("{\"keys\": [{\"kid\": \"old\", \"k\": \"" KEY_IN_BASE64 "\"%s},\n"
                        "{\"kid\": \"new\", \"k\": \"-_+/" KEY_IN_BASE64 "=\"%s}]}\n",
                        of_old, of_new));
}

TEST(test_keys_are_rotated_through_a_key_set)
{
    use_key_file("slurm.key", KEY);
    const char *unnamed = encode(CLAIM, NOW).text;
    use_key_set("", "");
    assert_int_equal(decode(unnamed, NOW).error, 0);
    const char *old = encode(CLAIM, NOW).text;
    use_key_set(format(", \"exp\": %lld", (long long)(NOW / SECOND)), ", \"use\": \"default\"");
    const char *new = encode(CLAIM, NOW).text;
    assert_int_equal(decode(unnamed, NOW).error, -EACCES);
    assert_int_equal(decode(old, NOW).error, 0);
    assert_contains(decode(old, NOW + SECOND).why, "key has expired");
    assert_int_equal(decode(new, NOW + SECOND).error, 0);
    use_key_file("slurm.jwks", "{\"keys\": []}");
    assert_contains(decode(new, NOW).why, "the key is not in");
}

TEST(test_the_hubs_key_is_accepted_only_in_reply_to_this_credential)
{
    const struct pin pin = {"47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="};
    struct pin learnt = {0};
    use_key_file("slurm.key", KEY);
    struct credential_result hello = encode(AUTH_HELLO_CLAIM, NOW);
    const char *reply = kept(auth_sealed_key(decode(hello.text, NOW).secret, &pin));
    assert_false(auth_parse_sealed_key(encode(AUTH_HELLO_CLAIM, NOW).secret, reply, &learnt));
    for (int i = 0; i < 500; i++) {
        const char *damaged = random_damage(reply);
        assert_true(text_equal(damaged, reply) ||
                    !auth_parse_sealed_key(hello.secret, damaged, &learnt));
    }
    assert_true(auth_parse_sealed_key(hello.secret, reply, &learnt));
    assert_string_equal(learnt.text, pin.text);

    /* A client that has offered nothing has a secret of zeros, which anyone could use. */
    struct key_proof proof = {0};
    auto_buf struct buf forged = {0};
    buf_puts(&forged, kept(auth_sealed_key(proof.secret, &pin)));
    assert_false(key_proof_accept_slurm(&proof, &forged, &learnt));
}

TEST(test_a_credential_is_accepted_once_while_it_is_valid_however_many_users_send)
{
    struct credential_result root = {.secret = "root"}, user = {.uid = 1000};
    assert_true(replay_cache_add(&root, NOW));
    for (int i = 0; i <= REPLAY_CACHE_ENTRIES; i++) {
        memcpy(user.secret, &i, sizeof i);
        assert_true(replay_cache_add(&user, NOW));
    }
    assert_false(replay_cache_add(&user, NOW));
    assert_true(replay_cache_add(&(struct credential_result){.secret = "b"}, NOW + 10 * MINUTE));
    assert_false(replay_cache_add(&root, NOW + 10 * MINUTE));
    assert_true(replay_cache_add(&(struct credential_result){.secret = "c"}, NOW + 11 * MINUTE));
    assert_true(replay_cache_add(&root, NOW + 11 * MINUTE));
}
