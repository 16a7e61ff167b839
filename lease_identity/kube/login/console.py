"""Whether a standard stream is a terminal. On Windows, `isatty` is also true for NUL."""

import os
import sys

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from contextlib import suppress
    from ctypes import wintypes

    _VIRTUAL_TERMINAL_PROCESSING = 4
    _kernel = ctypes.WinDLL("kernel32")

    def _console_mode(descriptor: int) -> int | None:
        mode = wintypes.DWORD()
        with suppress(OSError):  # A program without a console may have no standard streams.
            handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
            if _kernel.GetConsoleMode(handle, ctypes.byref(mode)):
                return mode.value
        return None

    def is_console(descriptor: int) -> bool:
        return _console_mode(descriptor) is not None

    def shows_escapes(descriptor: int) -> bool:
        """An old console window prints escape sequences as text."""
        return bool((_console_mode(descriptor) or 0) & _VIRTUAL_TERMINAL_PROCESSING)

else:
    is_console = shows_escapes = os.isatty
