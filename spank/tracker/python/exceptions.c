/* Reports a PyTorch process to the daemon, and the uncaught exception that ends it.
 *
 * The traceback cannot be read from outside: standard error is a pipe that slurmstepd drains, and
 * all of a torchrun's ranks share it. So this adds an audit hook (PEP 578), which Python calls
 * before sys.excepthook. The hook replaces nothing, and calls none of the exception's methods.
 */
#include "exceptions.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "../core/core.h"
#include "ipc/rank_env.h"

#define MAX_FRAMES 4096
#define MAX_CAUSES 16

/* A Python object. */
struct value;

typedef int audit_hook(const char *event, struct value *arguments, void *context);

/* The interpreter's functions that are used. All are the same in CPython 3.8 to 3.14. */
#define PYTHON_FUNCTIONS(X)                                                                        \
    X(int, Py_IsInitialized, void)                                                                 \
    X(int, Py_AddPendingCall, int (*)(void *), void *)                                             \
    X(int, PySys_AddAuditHook, audit_hook *, void *)                                               \
    X(struct value *, PySys_GetObject, const char *)                                               \
    X(struct value *, PyEval_GetFrame, void)                                                       \
    X(struct value *, PyObject_GetAttrString, struct value *, const char *)                        \
    X(struct value *, PyTuple_GetItem, struct value *, ssize_t)                                    \
    X(struct value *, PyObject_CallMethod, struct value *, const char *, const char *, ...)        \
    X(const char *, PyUnicode_AsUTF8, struct value *)                                              \
    X(long, PyLong_AsLong, struct value *)                                                         \
    X(void, PyErr_Clear, void)                                                                     \
    X(void, Py_DecRef, struct value *)

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-*) */
static struct {
    PYTHON_FUNCTIONS(DECLARE)
    struct value **base_exception;
} python;

static pid_t watched; /* a forked child inherits the hook, but is not a rank */

static void release(struct value **value)
{
    python.Py_DecRef(*value);
}

#define auto_value CLEANUP(release)

/* A new reference, or NULL. */
static struct value *attribute(struct value *object, const char *name)
{
    struct value *value = object ? python.PyObject_GetAttrString(object, name) : NULL;
    python.PyErr_Clear();
    return value;
}

/* An attribute as BaseException defines it, so that no property or __getattribute__ of a subclass
 * runs. A new reference, or NULL if the value is not an exception. */
static struct value *member(struct value *exception, const char *name)
{
    auto_value struct value *descriptor = attribute(*python.base_exception, name);
    struct value *value = descriptor && exception
                              ? python.PyObject_CallMethod(descriptor, "__get__", "(O)", exception)
                              : NULL;
    python.PyErr_Clear();
    return value;
}

/* The text lives as long as the value. It is empty unless that is a string. */
static const char *text_of(struct value *value)
{
    const char *text = value ? python.PyUnicode_AsUTF8(value) : NULL;
    python.PyErr_Clear();
    return text ? text : "";
}

static void put_rank(struct datagram *datagram)
{
    struct rank_env env;
    if (!rank_env_read(&env, NULL, NULL))
        return;
    if (env.source != RANK_BY_TORCHRUN) {
        datagram_put_number(datagram, "wrapper_rank", env.rank);
        return;
    }
    datagram_put_number(datagram, "rank", env.rank);
    datagram_put_number(datagram, "size", env.size);
    datagram_put_number(datagram, "restart", env.restart);
}

/* An OSError has its number before its text. */
static void put_message(struct datagram *datagram, const char *name, struct value *exception)
{
    auto_value struct value *arguments = member(exception, "args");
    const char *text = "";
    for (int i = 0; arguments && i < 2 && !*text; i++)
        text = text_of(python.PyTuple_GetItem(arguments, i));
    datagram_put(datagram, name, text);
}

/* Programs wrap a lost connection in an exception of their own. */
static void put_cause(struct datagram *datagram, struct value *exception)
{
    auto_value struct value *cause = member(exception, "__context__");
    for (int i = 0; cause && i < MAX_CAUSES; i++) {
        auto_value struct value *earlier = member(cause, "__context__"),
                                *arguments = member(earlier, "args");
        if (!arguments) /* the chain ends in None */
            break;
        struct value *next = member(cause, "__context__");
        python.Py_DecRef(cause);
        cause = next;
    }
    put_message(datagram, "cause", cause);
}

/* 2 for the user's own files, 1 for a package other than PyTorch, and otherwise 0. */
static int relevance(const char *file)
{
    size_t length = strlen(file);
    if (strstr(file, "-packages/"))
        return !strstr(file, "-packages/torch/");
    if (strstr(file, "/lib/python3") || strstr(file, "/lib64/python3"))
        return 0;
    return length > 3 && strcmp(file + length - 3, ".py") == 0 ? 2 : 0;
}

/* Gives the innermost of the most relevant frames. */
static void put_frame(struct datagram *datagram, struct value *traceback)
{
    auto_value struct value *best = NULL, *held = NULL;
    long line = 0;
    bool is_launcher = false;
    for (int i = 0; traceback && i < MAX_FRAMES; i++) {
        auto_value struct value *frame = attribute(traceback, "tb_frame"),
                                *code = attribute(frame, "f_code"),
                                *file = attribute(code, "co_filename"),
                                *number = attribute(traceback, "tb_lineno");
        is_launcher |= strstr(text_of(file), "torch/distributed/launcher/api.py") != NULL;
        if (file && number && relevance(text_of(file)) >= relevance(text_of(best))) {
            python.Py_DecRef(best);
            best = attribute(code, "co_filename");
            line = python.PyLong_AsLong(number);
        }
        python.PyErr_Clear();
        traceback = attribute(traceback, "tb_next");
        python.Py_DecRef(held);
        held = traceback;
    }
    datagram_put(datagram, "file", text_of(best));
    datagram_put_number(datagram, "line", line);
    datagram_put_number(datagram, "launcher", is_launcher);
}

/* The process goes on after an exception that is printed by a library, which has a frame below it,
 * or at an interactive prompt. */
static int on_audit_event(const char *event, struct value *arguments, void *context)
{
    (void)context;
    if (strcmp(event, "sys.excepthook") != 0 || getpid() != watched || python.PyEval_GetFrame() ||
        python.PySys_GetObject("ps1"))
        return 0;
    struct datagram datagram = {{MESSAGE_VERSION, MESSAGE_USER_EXCEPTION}};
    struct value *exception = python.PyTuple_GetItem(arguments, 2);
    auto_value struct value *type = attribute(python.PyTuple_GetItem(arguments, 1), "__name__");
    put_rank(&datagram);
    datagram_put(&datagram, "type", text_of(type));
    put_message(&datagram, "message", exception);
    put_cause(&datagram, exception);
    put_frame(&datagram, python.PyTuple_GetItem(arguments, 3));
    datagram_send(&datagram);
    return 0;
}

static void announce(void)
{
    struct datagram datagram = {{MESSAGE_VERSION, MESSAGE_USER_PYTORCH}};
    put_rank(&datagram);
    datagram_send(&datagram);
}

static int add_hook(void *context)
{
    if (python.PySys_AddAuditHook(on_audit_event, context) < 0)
        python.PyErr_Clear();
    return 0;
}

bool exceptions_is_pytorch(const struct object *object)
{
    return object_symbol(object, "PyInit__C") && object_needs(object, "libtorch_python");
}

void exceptions_watch(void)
{
    bool complete = true;
    if (watched)
        return;
#define FIND(result, name, ...) complete &= (python.name = pointer(objects_symbol(#name))) != NULL;
    PYTHON_FUNCTIONS(FIND)
    python.base_exception = pointer(objects_symbol("PyExc_BaseException"));
    if (!complete || !python.base_exception || !python.Py_IsInitialized())
        return;
    watched = getpid();
    announce();
    /* Only the main thread runs a pending call. Before 3.9, which added this function, the other
     * threads run more slowly until it has, and it may be blocked for good. */
    if (syscall(SYS_gettid) != watched && !objects_symbol("PyThreadState_GetFrame"))
        return;
    /* Adding a hook calls the program's own hooks, which must not run under the loader's lock. */
    python.Py_AddPendingCall(add_hook, NULL);
}

/* A rank of torchrun may fail before it imports PyTorch. */
__attribute__((constructor)) static void announce_at_startup(void)
{
    int saved = errno;
    if (getenv("TORCHELASTIC_RUN_ID") && objects_symbol("Py_IsInitialized"))
        announce();
    errno = saved;
}
