/* What the tracker takes for PyTorch: an extension module that needs a libtorch_python. */
void init_torch(void);
void PyInit__C(void);

#ifdef MODULE
void PyInit__C(void)
{
    init_torch();
}
#else
void init_torch(void)
{
}
#endif
