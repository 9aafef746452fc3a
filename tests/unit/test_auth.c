/* What a credential covers. The system tests use a real munged. */
#include "client/key_proof.h"
#include "support.h"

/* SHA-256 of "" and of "abc", from FIPS 180. */
#define SUM_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define SUM_OF_ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

#define PIN "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="

static const struct pin pin = {PIN};
static const struct pin other_pin = {"ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0="};

TEST(test_claims_have_the_documented_form)
{
    assert_string_equal(kept(auth_request_claim("POST", "/v1/report", "abc", 3, &pin)),
                        "rollcall request POST /v1/report " SUM_OF_ABC " " PIN);
    assert_string_equal(kept(auth_request_claim("GET", "/v1/node?name=n1", NULL, 0, &pin)),
                        "rollcall request GET /v1/node?name=n1 " SUM_OF_NOTHING " " PIN);
    assert_string_equal(kept(auth_key_claim(&pin)), "rollcall key " PIN);
}

TEST(test_a_claim_fits_one_request_to_one_hub)
{
    const char *claims[] = {kept(auth_request_claim("POST", "/v1/a", "{}\0x", 4, &pin)),
                            kept(auth_request_claim("POST", "/v1/a", "{}\0y", 4, &pin)),
                            kept(auth_request_claim("POST", "/v1/a", "{}", 2, &pin)),
                            kept(auth_request_claim("POST", "/v1/a", "{}", 2, &other_pin)),
                            kept(auth_request_claim("POST", "/v1/b", "{}", 2, &pin)),
                            kept(auth_request_claim("POST", "/v1/a?b", "{}", 2, &pin)),
                            kept(auth_request_claim("GET", "/v1/a", "{}", 2, &pin))};
    for (size_t i = 0; i < COUNT(claims); i++)
        for (size_t j = 0; j < COUNT(claims); j++)
            assert_int_equal(auth_claim_fits(claims[i], claims[j], true), i == j);
}

TEST(test_only_the_pin_may_be_left_out_and_only_where_that_is_allowed)
{
    const char *wanted = kept(auth_request_claim("POST", "/v1/a", "abc", 3, &pin));
    for (size_t length = 0; length < strlen(wanted); length++) {
        const char *start = kept(strndup(wanted, length));
        assert_false(auth_claim_fits(start, wanted, false));
        assert_int_equal(auth_claim_fits(start, wanted, true),
                         text_equal(start, "rollcall request POST /v1/a " SUM_OF_ABC));
    }
}

static bool accepts_key(struct credential_result decoded)
{
    struct config defaults;
    auto_buf struct buf why = {0};
    struct pin learnt = {0};
    config_defaults(&defaults);
    int error = key_proof_accept_munge(&(struct key_proof){0}, &defaults, &decoded, &learnt, &why);
    assert_string_equal(learnt.text, error ? "" : PIN);
    config_free(&defaults);
    return !error;
}

TEST(test_a_key_is_trusted_only_from_the_hubs_user)
{
    assert_true(accepts_key((struct credential_result){.text = "rollcall key " PIN}));
    assert_false(accepts_key((struct credential_result){.text = "rollcall key " PIN, .uid = 4242}));
    assert_false(accepts_key((struct credential_result){.error = -EACCES}));
    assert_false(accepts_key((struct credential_result){.text = "rollcall key "}));
    assert_false(
        accepts_key((struct credential_result){.text = "rollcall key " PIN ";sha256//" PIN}));
    assert_false(accepts_key((struct credential_result){.text = "rollcall request GET / " PIN}));
}

TEST(test_a_missing_munged_is_distinguished_from_a_bad_credential)
{
    struct credential_result result = credential_call(scratch("no.socket"), MUNGE_ENCODE, "claim");
    assert_null(result.text);
    assert_contains(result.why, "no.socket");
    assert_int_equal(credential_call(scratch("no.socket"), MUNGE_DECODE, "MUNGE:x:").error,
                     -EAGAIN);
}
