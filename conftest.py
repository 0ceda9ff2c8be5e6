import os

# Tests run in several processes, whose linear algebra would otherwise fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
