"""The Landlock backend, for Linux: it needs no root, package or namespace.

Landlock says which files a command may open. A seccomp filter refuses what reaches past that, or
hands the call to the warden, a process that starts the command and outlives it. The warden starts
with every command, so its modules import little, and `_socket` and `_signal` in place of their
wrappers.
"""
