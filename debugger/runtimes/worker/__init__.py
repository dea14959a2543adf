"""The worker process, and one adapter per runtime.

A worker may run under another interpreter, beside an old runtime. So this package runs on Python 3.7, needs only
NumPy and the runtime, takes nothing but `tensors.packs` from the rest of the project, and talks in JSON and files.
"""
