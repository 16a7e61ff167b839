"""A new Windows machine under Wine, on which a user has installed the product with pip."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import uv

ROOT = Path(__file__).resolve().parents[2]
_USER_BASE = PureWindowsPath(r"C:\Python apps")
_ADD_TO_STORE = """
import ctypes, pathlib, ssl, sys
der = ssl.PEM_cert_to_DER_cert(pathlib.Path(sys.argv[1]).read_text())
crypt32 = ctypes.WinDLL("crypt32")
crypt32.CertOpenStore.restype = ctypes.c_void_p
SYSTEM, LOCAL_MACHINE, X509, ADD_NEW = ctypes.c_void_p(10), 0x20000, 1, 1
store = ctypes.c_void_p(crypt32.CertOpenStore(SYSTEM, 0, None, LOCAL_MACHINE, "Root"))
assert crypt32.CertAddEncodedCertificateToStore(store, X509, der, len(der), ADD_NEW, None)
assert crypt32.CertCloseStore(store, 0)
"""


def windows_path(path: Path) -> str:
    """Wine shows the whole Linux file system as drive Z."""
    return str(PureWindowsPath("Z:", path))


class Machine:
    def __init__(self, python: Path, folder: Path) -> None:
        self.python = python / "python.exe"
        self.search_path = ";".join(
            [
                str(_USER_BASE / "Python311" / "Scripts"),
                windows_path(python),
                windows_path(python / "Library" / "bin"),
            ]
        )
        self.variables = {
            # Windows programs inherit these, so none of the developer's own is passed on.
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "PYTHONUSERBASE": str(_USER_BASE),
            "WINEPREFIX": str(folder / "prefix"),
            "WINEPATH": self.search_path,
            "WINEDEBUG": "-all,err+virtual",  # Quiet, unless it cannot map a program's memory.
            # Wine would offer to download Mono and Gecko, and would add to the desktop's menu.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
        }

    def command(self, *words: object, env: dict | None = None) -> list[str]:
        """The Linux command that runs a Windows one. A `Path` becomes a Windows path."""
        variables = [f"{name}={_text(value)}" for name, value in (env or {}).items()]
        own = [f"{name}={value}" for name, value in self.variables.items()]
        return ["env", "-i", *own, *variables, "wine", *map(_text, words)]

    def run(
        self, *words: object, env: dict | None = None, cwd: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run a program as a CI job would: no console, and NUL as its input."""
        result = subprocess.run(
            self.command(*words, env=env),
            cwd=cwd or self.variables["HOME"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="cp1252",  # What Python writes to a pipe on an English Windows.
            timeout=120,
        )
        print(f"> {' '.join(map(_text, words))}\n{result.stdout}{result.stderr}")
        print(f"exit status {result.returncode}")
        return result

    def trust(self, authority: Path) -> None:
        """Add a CA to the system's store, as a company's administrator would."""
        self.run("python.exe", "-c", _ADD_TO_STORE, authority).check_returncode()


def _text(word: object) -> str:
    return windows_path(word) if isinstance(word, Path) else str(word)


@contextmanager
def new_machine(folder: Path):
    installer = [sys.executable, "-P", Path(__file__).with_name("install.py")]
    machine = Machine(Path(subprocess.check_output(installer, text=True).strip()), folder)
    (folder / "prefix").mkdir()
    # If pytest is killed, the server exits a minute after the last program.
    subprocess.run(["wineserver", "--persistent=60"], env=machine.variables, check=True)
    try:
        # Not through `run`: the services that this starts would keep its pipes open.
        subprocess.run(machine.command("wineboot", "--init"), stdin=subprocess.DEVNULL, check=True)
        machine.run("winecfg", "-v", "win10").check_returncode()
        subprocess.run([uv.find_uv_bin(), "build", "-q", "--wheel", "-o", folder, ROOT], check=True)
        [wheel] = folder.glob("*.whl")
        pip = ["python.exe", "-m", "pip", "--disable-pip-version-check"]
        machine.run(*pip, "install", "-q", "--user", "--no-index", wheel).check_returncode()
        yield machine
    finally:
        for action in ("--kill", "--wait"):  # Each WINEPREFIX has its own server and processes.
            subprocess.run(["wineserver", action], env=machine.variables)
        shutil.rmtree(folder / "prefix")  # 700 MB, and pytest keeps its folders.
