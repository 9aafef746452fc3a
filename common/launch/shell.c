#include "launch/shell.h"

#include "base/text.h"

#define MAX_NESTING 32

struct reader {
    const char *at;
    struct shell_script *script;
    struct shell_command command;
    char *here_end;    /* the line that ends a here document, which starts at the next line */
    uint64_t branches; /* a bit for each open block, innermost lowest: whether it may be skipped */
    int parentheses;
};

static const char *skip_piece(const char *at, bool in_quotes, int depth);

static const char *skip_until(const char *at, char end, int depth)
{
    while (*at && *at != end)
        at = *at == '(' && end == ')' && depth < MAX_NESTING ? skip_until(at + 1, ')', depth + 1)
                                                             : skip_piece(at, end == '"', depth);
    return at + (*at != '\0');
}

/* Steps over one character, or over all that it quotes. */
static const char *skip_piece(const char *at, bool in_quotes, int depth)
{
    if (depth >= MAX_NESTING)
        return at + strlen(at);
    if (*at == '\\' && at[1])
        return at + 2;
    if (*at == '$' && (at[1] == '(' || at[1] == '{'))
        return skip_until(at + 2, at[1] == '(' ? ')' : '}', depth + 1);
    if (*at == '"' && !in_quotes)
        return skip_until(at + 1, '"', depth + 1);
    if (*at == '`' || (*at == '\'' && !in_quotes)) {
        const char *end = strchrnul(at + 1, *at);
        return end + (*end != '\0');
    }
    return at + 1;
}

static char *read_word(struct reader *reader)
{
    const char *start = reader->at += strspn(reader->at, " \t");
    while (*reader->at && !strchr(" \t\n;&|<>()", *reader->at))
        reader->at = skip_piece(reader->at, false, 0);
    return text_copy_prefix(start, (size_t)(reader->at - start));
}

static void read_redirection(struct reader *reader)
{
    bool is_document = text_after(reader->at, "<<") && reader->at[2] != '<';
    reader->at += strspn(reader->at, "<>&|");
    reader->at += is_document && *reader->at == '-';
    auto_free char *word = read_word(reader);
    if (!is_document || !word)
        return;
    char *end = word + strspn(word, "'\"\\");
    end[strcspn(end, "'\"")] = '\0';
    text_replace(&reader->here_end, end);
}

static void skip_document(struct reader *reader)
{
    while (reader->here_end && *reader->at) {
        const char *rest = text_after(reader->at + strspn(reader->at, "\t"), reader->here_end);
        reader->at = strchrnul(reader->at, '\n');
        if (rest == reader->at)
            text_replace(&reader->here_end, NULL);
        reader->at += *reader->at != '\0';
    }
}

/* `mark` is the operator that ends it. */
static void end_command(struct reader *reader, const char *mark)
{
    struct shell_command *command = &reader->command;
    bool before_and = text_after(mark, "&&"), before_or = text_after(mark, "||");
    if (!command->words.count && *mark == '\n')
        return; /* a line may break after an operator */
    command->nested |= reader->branches || reader->parentheses;
    command->tested = before_and || before_or;
    command->detached = !command->tested && (*mark == '|' || *mark == '&');
    struct shell_command next = {.follows = before_and || (*mark == '|' && command->follows),
                                 .nested = before_or ||
                                           (command->nested && (before_and || *mark == '|'))};
    struct shell_command *kept = command->words.count ? array_push(reader->script) : NULL;
    if (kept)
        *kept = *command;
    else
        names_free(&command->words);
    *command = next;
}

static bool read_keyword(struct reader *reader, const char *word)
{
    if (text_in_list("if while until case select {", word)) {
        reader->branches = reader->branches << 1 | 1;
    } else if (text_equal(word, "for")) {
        reader->branches = reader->branches << 1 | reader->command.nested | reader->command.follows;
        return false; /* it sets a variable */
    } else if (text_in_list("fi done esac }", word)) {
        reader->branches >>= 1;
    } else if (text_equal(word, "function")) {
        auto_free char *name = read_word(reader);
        names_add(&reader->script->functions, text_or(name, ""));
    } else {
        return text_in_list("then else elif do ! time", word);
    }
    return true;
}

static void read_operator(struct reader *reader)
{
    const char *mark = reader->at;
    struct names *words = &reader->command.words;
    reader->at += 1 + (text_after(mark, "&&") || text_after(mark, "||"));
    if (text_after(mark, "()") && words->count == 1 && !strchr(words->at[0], '=')) {
        names_add(&reader->script->functions, words->at[0]);
        names_free(words);
    }
    end_command(reader, mark);
    if (*mark == '\n')
        skip_document(reader);
    else if (*mark == '(')
        reader->parentheses++;
    else if (*mark == ')' && reader->parentheses) /* else it ends a pattern of a case */
        reader->parentheses--;
}

void shell_read(const char *text, struct shell_script *script)
{
    struct reader reader = {.at = text, .script = script};
    while (*(reader.at += strspn(reader.at, " \t"))) {
        const char *after_number = reader.at + strspn(reader.at, "0123456789");
        if (text_after(reader.at, "\\\n")) {
            reader.at += 2;
        } else if (*reader.at == '#') {
            reader.at = strchrnul(reader.at, '\n');
        } else if (*after_number == '<' || *after_number == '>' || text_after(reader.at, "&>")) {
            reader.at = after_number;
            read_redirection(&reader);
        } else if (strchr("\n;&|()", *reader.at)) {
            read_operator(&reader);
        } else {
            auto_free char *word = read_word(&reader);
            if (word && (reader.command.words.count || !read_keyword(&reader, word)))
                names_add(&reader.command.words, word);
        }
    }
    end_command(&reader, ";");
    free(reader.here_end);
}

void shell_free(struct shell_script *script)
{
    array_each (command, script)
        names_free(&command->words);
    free(script->at);
    names_free(&script->functions);
    *script = (struct shell_script){0};
}
