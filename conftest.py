import os

# Tests run in several processes, whose linear algebra would otherwise fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Otherwise the way in which a test's fits run would depend on the tests before it.
os.environ.setdefault("MLESUITE_COMPILE", "never")
