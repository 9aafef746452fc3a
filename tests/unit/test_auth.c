/* What a signature covers. The system tests sign with a real munged. */
#include "api/session.h"
#include "support.h"

/* SHA-256 of "" and of "abc", from FIPS 180. */
#define SUM_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define SUM_OF_ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

TEST(test_claims_have_the_documented_form)
{
    assert_string_equal(kept(auth_request_claim("POST", "/v1/report", "abc", 3)),
                        "rollcall request POST /v1/report " SUM_OF_ABC);
    assert_string_equal(kept(auth_request_claim("GET", "/v1/node?name=n1", NULL, 0)),
                        "rollcall request GET /v1/node?name=n1 " SUM_OF_NOTHING);
    assert_string_equal(kept(auth_reply_claim("abc", 200, NULL, 0)),
                        "rollcall reply " SUM_OF_ABC " 200 " SUM_OF_NOTHING);
}

TEST(test_a_claim_fits_one_message_alone)
{
    const char *claims[] = {kept(auth_request_claim("POST", "/v1/a", "{}\0x", 4)),
                            kept(auth_request_claim("POST", "/v1/a", "{}\0y", 4)),
                            kept(auth_request_claim("POST", "/v1/a", "{}", 2)),
                            kept(auth_request_claim("POST", "/v1/b", "{}", 2)),
                            kept(auth_request_claim("POST", "/v1/a?b", "{}", 2)),
                            kept(auth_request_claim("GET", "/v1/a", "{}", 2)),
                            kept(auth_reply_claim("one", 200, "{}", 2)),
                            kept(auth_reply_claim("two", 200, "{}", 2)),
                            kept(auth_reply_claim("one", 403, "{}", 2)),
                            kept(auth_reply_claim("one", 200, "{ }", 3))};
    for (size_t i = 0; i < COUNT(claims); i++)
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(claims[i], claims[j]);
}

TEST(test_a_missing_munged_is_told_apart_from_a_bad_credential)
{
    auto_buf struct buf why = {0};
    char *claim = NULL;
    uid_t uid;
    assert_null(auth_sign(scratch("no.socket"), "claim", &why));
    assert_contains(buf_text(&why), "no.socket");
    assert_int_equal(auth_open(scratch("no.socket"), "MUNGE:x:", &uid, &claim, &why), -EAGAIN);
    assert_null(claim);
}

#define CLAIM "rollcall request POST /v1/report " SUM_OF_ABC

static struct session agree(struct sessions *hub, int64_t now)
{
    struct session daemon = {0};
    assert_true(session_accept(&daemon, kept(session_offer(sessions_open(hub, now), "")), now));
    return daemon;
}

static bool admits(struct sessions *hub, const char *credential, const char *target, int64_t now)
{
    auto_free char *claim = NULL;
    bool admitted = sessions_admit(hub, credential, "POST", target, now, &claim);
    assert_true(admitted ? text_equal(claim, CLAIM) : !claim);
    return admitted;
}

TEST(test_a_sealed_request_is_good_once_and_may_be_overtaken)
{
    struct sessions hub = {0};
    struct session daemon = agree(&hub, 1);
    const char *credentials[70];
    for (size_t i = 0; i < COUNT(credentials); i++)
        credentials[i] = kept(session_sign(&daemon, CLAIM));
    assert_true(admits(&hub, credentials[2], "/v1/report", 2));
    assert_true(admits(&hub, credentials[0], "/v1/report", 2));
    assert_false(admits(&hub, credentials[0], "/v1/report", 2));
    assert_false(admits(&hub, credentials[2], "/v1/report", 2));
    assert_true(admits(&hub, credentials[69], "/v1/report", 2));
    assert_false(admits(&hub, credentials[2], "/v1/report", 2));
    assert_true(admits(&hub, credentials[68], "/v1/report", 2));
    free(hub.at);
}

TEST(test_a_sealed_request_is_refused_if_any_byte_or_its_target_differs)
{
    struct sessions hub = {0};
    struct session daemon = agree(&hub, 1);
    agree(&hub, 1);
    auto_free char *credential = session_sign(&daemon, CLAIM);
    for (char *at = credential; *at; at++) {
        *at ^= 1;
        assert_false(admits(&hub, credential, "/v1/report", 2));
        *at ^= 1;
    }
    assert_false(admits(&hub, credential, "/v1/answer", 2));
    assert_true(admits(&hub, credential, "/v1/report", 2));
    free(hub.at);
}

TEST(test_a_session_is_renewed_before_it_expires_and_its_place_is_used_again)
{
    struct sessions hub = {0};
    struct session daemon = agree(&hub, 1);
    assert_in_range(daemon.expires, SESSION_LIFETIME / 2, SESSION_LIFETIME * 4 / 5);
    assert_false(
        admits(&hub, kept(session_sign(&daemon, CLAIM)), "/v1/report", SESSION_LIFETIME + 1));
    assert_int_equal(agree(&hub, SESSION_LIFETIME + 1).id, daemon.id);
    assert_false(
        admits(&hub, kept(session_sign(&daemon, CLAIM)), "/v1/report", SESSION_LIFETIME + 2));
    free(hub.at);
}
