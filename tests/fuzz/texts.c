/* Targets whose input is one text. */
#include "client/auth.h"
#include "config/blocks.h"
#include "config/modules.h"
#include "fuzz.h"
#include "proto/job_name.h"

void fuzz_hostlist(char *input, size_t size)
{
    (void)size;
    auto_names struct names names = {0}, again = {0};
    if (hostlist_expand(&names, input) < 0)
        return;
    auto_free char *folded = hostlist_fold(&names);
    require(hostlist_expand(&again, folded) == 0);
    size_t distinct = 0;
    for (size_t i = 0; i < names.count; i++)
        if (!i || !text_equal(names.at[i], names.at[i - 1]))
            require(distinct < again.count && text_equal(names.at[i], again.at[distinct++]));
    require(distinct == again.count);
}

/* Two lists, a line each. */
void fuzz_ranges(char *input, size_t size)
{
    (void)size;
    auto_ranges struct ranges first = {0}, second = {0}, again = {0};
    ranges_parse(&first, strsep(&input, "\n"));
    ranges_parse(&second, input);
    auto_free char *text = ranges_text(&first);
    require(ranges_parse(&again, text) == 0 && ranges_equal(&first, &again));
    require(ranges_add_all(&again, &second) == 0);
    require(ranges_size(&again) + ranges_overlap(&first, &second) ==
            ranges_size(&first) + ranges_size(&second));
}

/* A job's name, a quantity, or anything that is to be shown. */
void fuzz_words(char *input, size_t size)
{
    struct job_name name, again;
    int64_t number;
    char clean[64];
    if (job_name_parse(&name, input) == 0)
        require(job_name_parse(&again, job_name_text(&name).text) == 0 && again.job == name.job &&
                again.task == name.task && again.step == name.step);
    if (text_parse_number(input, &number) == 0 || text_parse_size(input, &number) == 0 ||
        text_parse_duration(input, &number) == 0 || text_parse_share(input, &number) == 0)
        require(number >= 0 && *text_size(number).text && *text_duration(number).text &&
                *text_time(number).text);
    text_clean(clean, 4 + size % (sizeof clean - 3), input);
    require_clean(clean);
    require(!strchr(clean, '\n') && text_distance(input, input) <= 1);
}

/* The payload of a munge credential. */
void fuzz_claim(char *input, size_t size)
{
    (void)size;
    struct pin pin = {0};
    bool names_key = auth_parse_key_claim(input, &pin);
    auto_free char *again = auth_key_claim(&pin);
    auto_free char *wanted = auth_request_claim("GET", "/v1/status", NULL, 0, &pin);
    require(names_key ? text_equal(again, input) && !strchr(pin.text, ';') : !*pin.text);
    require(auth_claim_fits(input, wanted, false) == text_equal(input, wanted));
}

void fuzz_config(char *input, size_t size)
{
    struct config config;
    struct module_finder finder;
    auto_buf struct buf error = {0};
    if (config_parse(&config, "rollcall.conf", input, size, &error) < 0) {
        require(text_after(error.data, "rollcall.conf"));
        return;
    }
    blocks_select(&config, "r1c2n3");
    module_finder_open(&finder, &config);
    module_find(&finder, "r1c2n3");
    module_finder_close(&finder);
    if (config.hub)
        free(config_hub_url(&config));
    config_free(&config);
}
