/* Runs Python from a shared libpython, below a function of its own. */
int Py_BytesMain(int count, char **arguments);

static __attribute__((noinline)) int run_script(int count, char **arguments)
{
    return Py_BytesMain(count, arguments);
}

int main(int count, char **arguments)
{
    return run_script(count, arguments);
}
