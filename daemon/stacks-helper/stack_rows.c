/* Chooses the frames of a rank's stack that are shown, and puts its Python frames among them. */
#include "stacks.h"

#define MAX_UNWOUND 4096
#define MORE_CALLS "(more calls)"

/* The Python frames that are still to be added, the outermost first. */
struct python_frames {
    const struct python_frame *next, *end;
};

void stack_rows_add_note(json_object *rows, const char *note)
{
    if (*note)
        json_set_text(json_append_object(rows), "function", note);
}

static const char *object_at(struct place place)
{
    return place.object ? text_or(place.object->name, "") : "";
}

static bool is_mpi(struct place place)
{
    return text_after(object_at(place), "libmpi") ||
           text_after(object_at(place), "librollcall-mpi");
}

static const char *function_at(struct place place)
{
    json_object *rows = place_symbol(place);
    return json_length(rows) ? json_text(json_object_array_get_idx(rows, 0), "function") : "?";
}

/* In a program that links the interpreter statically, only the names tell its functions. */
static bool is_interpreter(struct place place)
{
    return python_is_interpreter(object_at(place)) || text_after(function_at(place), "_Py") ||
           text_after(function_at(place), "PyEval_") || text_after(function_at(place), "PyRun_");
}

static bool enters_mpi(struct place place)
{
    if (is_mpi(place))
        return !text_equal(function_at(place), "?");
    return !python_is_interpreter(object_at(place)) && text_after(function_at(place), "MPI_");
}

/* The frame where the program enters MPI, or `count`. Frames inside MPI are hidden, since polling
 * ranks all differ there, unless MPI has called back into the program. */
static size_t find_mpi_call(const struct place *places, size_t count)
{
    size_t call = count;
    for (size_t i = count; call == count && i-- > 0;)
        if (enters_mpi(places[i]))
            call = i;
    for (size_t i = 0; call + 1 < count && i < call; i++)
        if (!is_mpi(places[call + 1]) && places[i].object == places[call + 1].object &&
            places[i].object != places[call].object)
            return count;
    return call;
}

/* The number of frames without those that come before main: _start and two functions of libc's. */
static size_t count_from_main(const struct place *places, size_t count)
{
    for (size_t i = count; i-- > 0 && i + 5 > count;)
        if (places[i].object == places[count - 1].object &&
            text_equal(function_at(places[i]), "main"))
            return i + 1;
    return count;
}

/* None if the program started its interpreter in another thread, whose stack is lower. */
static struct python_frames find_python_frames(const struct snapshot *snapshot)
{
    const struct python_stacks *stacks = &snapshot->python;
    size_t count = snapshot->python_done && stacks->thread_count ? stacks->threads[0].count : 0;
    uint64_t outermost = count && snapshot->taken ? stacks->frames[0].c_stack : 0;
    if (outermost && outermost < snapshot->registers.values[REGISTER_SP])
        count = 0;
    return (struct python_frames){stacks->frames, stacks->frames + count};
}

/* Adds the Python frames that the native frames at or above `sp` run. */
static void add_python_frames(struct python_frames *python, uint64_t sp, json_object *rows)
{
    for (; python->next < python->end && python->next->c_stack >= sp; python->next++) {
        const char *file = python->next->file;
        json_object *row = json_append_object(rows);
        json_set_text(row, "function", python->next->function);
        json_set_text(row, "object", "python");
        json_set_text(row, "file", strlen(file) < MAX_FRAME_NAME ? file : text_basename(file));
        json_set_number(row, "line", python->next->line);
    }
}

/* A stripped extension module has runs of frames that all look the same. */
static bool repeats_unnamed(struct place place, json_object *rows)
{
    json_object *last =
        json_length(rows) ? json_object_array_get_idx(rows, json_length(rows) - 1) : NULL;
    return text_equal(function_at(place), "?") && text_equal(json_text(last, "function"), "?") &&
           text_equal(json_text(last, "object"), object_at(place));
}

/* Leaves room for the rank's note, so that the innermost calls are not what the tree cuts off. */
static void drop_middle(json_object *rows)
{
    if (json_length(rows) < MAX_STACK_DEPTH)
        return;
    json_object *note = json_object_new_object();
    json_set_text(note, "function", MORE_CALLS);
    json_object_array_del_idx(rows, MAX_STACK_DEPTH / 2,
                              json_length(rows) - MAX_STACK_DEPTH / 2 - MAX_STACK_DEPTH / 4 - 1);
    json_object_array_put_idx(rows, MAX_STACK_DEPTH / 2, note);
}

void stack_rows_add(const struct snapshot *snapshot, bool full, json_object *rows)
{
    static struct place places[MAX_UNWOUND];
    static uint64_t sps[MAX_UNWOUND];
    struct python_frames python = find_python_frames(snapshot);
    bool whole = false, is_python = python.next < python.end, fold = is_python && !full;
    size_t count = snapshot->taken ? unwind(snapshot, places, sps, COUNT(places), &whole) : 0;
    if (fold && whole && python_is_interpreter(object_at(places[count - 1]))) {
        while (count && python.next->c_stack && sps[count - 1] > python.next->c_stack)
            count--;
    } else if (!full && whole) {
        count = count_from_main(places, count);
    }
    size_t call = full ? count : find_mpi_call(places, count), last = call < count ? call : 0;
    if (is_python ? !snapshot->python.threads[0].whole || (full && !whole) : !whole)
        stack_rows_add_note(rows, "(callers unknown)");
    if (count)
        add_python_frames(&python, sps[count - 1], rows);
    for (size_t i = count; i-- > last;) {
        if (i == call) {
            json_set_text(json_append_object(rows), "function", function_at(places[i]));
        } else if (!is_python && json_length(rows) > MAX_STACK_DEPTH / 2 &&
                   i > last + MAX_STACK_DEPTH / 8) {
            stack_rows_add_note(rows, MORE_CALLS);
            i = last + MAX_STACK_DEPTH / 8;
        } else if (!fold || !(is_interpreter(places[i]) || repeats_unnamed(places[i], rows))) {
            /* Lines of libc tell a Python user nothing, and take longer than all else to read. */
            json_object *names = fold && text_after(object_at(places[i]), "libc.so")
                                     ? place_symbol(places[i])
                                     : place_names(places[i]);
            json_each (row, names)
                json_append(rows, json_object_get(row));
        }
        add_python_frames(&python, sps[i], rows);
    }
    add_python_frames(&python, 0, rows);
    drop_middle(rows);
    stack_rows_add_note(rows, snapshot->note);
}
