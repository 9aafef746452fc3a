/* The hub's half of protocol.h: decides when a step's messages are sent, and to whom. It is pure:
 * the step's reports, its undelivered messages and the time go in, and actions come out. */
#pragma once

#include "delivery/protocol.h"
#include "proto/step_report.h"

/* Recipients that are not a node of the step. No host name has a space. */
#define RECIPIENT_SCRIPT "batch step"
#define RECIPIENT_SLURM "scontrol notify"

/* The hub's stored record of a message. */
struct message_record {
    enum message_state {
        MESSAGE_UNSENT,
        MESSAGE_SENT,           /* to `recipient`, and not acknowledged */
        MESSAGE_SENT_ELSEWHERE, /* by another step of the job or array, and not acknowledged */
        MESSAGE_SHOWN,
    } state;
    char recipient[MAX_HOST_NAME + 1];
};

/* Something that a step's user has yet to see. */
struct user_message {
    char id[MESSAGE_ID_SIZE];
    struct findings findings; /* one finding, or none if it has `text` */
    char *text;
    bool is_hang; /* it is already about all nodes, so it waits for no more reports */
    struct message_record record;
    bool record_changed; /* the caller must store the record */
};

/* Owns its messages. Start it as {0}. */
struct user_messages {
    struct user_message *at;
    size_t count;
};

/* Appends an unsent message with a copy of the finding, which may be NULL. */
struct user_message *user_messages_add(struct user_messages *messages, const char *id,
                                       const struct finding *finding);

/* Frees the messages and empties the list. */
void user_messages_free(struct user_messages *messages);

/* What the hub knows of a step at one moment. */
struct sender_input {
    const struct step_reports *reports; /* at least one */
    const struct step_report *script;   /* the job's batch step, or NULL */
    struct user_messages *messages;     /* with their records, which the sender updates */
    bool end_step;                      /* the step is strict, and its launch has failed */
};

/* One thing for the caller to do, after it has stored the changed records. */
struct sender_action {
    enum sender_action_type {
        SENDER_SHOW,   /* send `command` to the node of `report` */
        SENDER_LOOK,   /* ask the node of `report` whether its tasks still run */
        SENDER_FLUSH,  /* ask the step's nodes for the reports that they have delayed */
        SENDER_NOTIFY, /* run `scontrol notify` with command.text, then call sender_notified */
    } type;
    const struct step_report *report; /* points into the input */
    struct command_message command;
};

/* Owns its actions. Start it as {0}. */
struct sender_actions {
    struct sender_action *at;
    size_t count;
};

/* Frees the actions and empties the list. */
void sender_actions_free(struct sender_actions *actions);

/* The timers of one step's delivery. They need not survive a restart; the records do. */
struct sender;

/* Starts a delivery. */
struct sender *sender_new(int64_t now);

/* Accepts NULL. */
void sender_free(struct sender *sender);

/* The time before which building the step's verdict would only delay its reports, or 0. */
int64_t sender_ready_at(const struct sender *sender, const struct step_reports *reports,
                        int64_t now);

/* Appends what is due. Returns when to call again, which a new report hastens. After 0 the delivery
 * is over: free the sender, and delete the step's MESSAGE_SENT records. */
int64_t sender_run(struct sender *sender, const struct sender_input *input, int64_t now,
                   struct sender_actions *actions);

/* Takes the result of SENDER_NOTIFY. Call sender_run next. */
void sender_notified(struct sender *sender, bool succeeded);

/* Sets the nodes that do not answer, so that others are tried first. */
void sender_avoid(struct sender *sender, const struct names *nodes);

/* Whether srun, which asks as it exits, is to print a message. `sender` may be NULL. */
bool sender_leaves_to_srun(const struct sender *sender, const struct step_reports *reports,
                           const struct message_record *record, int64_t now);
