"""gpumemctl top in a shell under a tmux server of the test's own."""

import shlex
import subprocess

from harness import eventually, wait_until


class Window:
    def __init__(self, node, *arguments, size=(100, 30), env=None):
        self.node = node
        self.socket = node.folder / "tmux"
        self.server = node.spawn(
            ["tmux", "-u", "-D", "-S", self.socket, "-f", "/dev/null"],
            traced=False,
            env={"LC_ALL": "C.UTF-8", "NO_COLOR": None, "TMUX": None},
        )
        wait_until(self.socket.exists, "the tmux server")
        settings = [f"{name}={value}" for name, value in (env or {}).items()]
        top = shlex.join(
            ["env", *settings, str(node.build.gpumemctl), "top", "--interval", "100ms", *arguments]
        )
        # The shell outlives top, and tells whether it got its terminal back as it was.
        script = f"""
            trap : INT QUIT; modes=$(stty -g); echo before top
            sh -c 'echo $$ >top.pid; exec "$@"' sh {top}
            echo "status $?"; [ "$modes" = "$(stty -g)" ] && echo same modes; exec cat"""
        columns, lines = size
        eventually(
            lambda: self.tmux("new", "-d", "-x", columns, "-y", lines, "-c", node.folder, script)
        )

    def tmux(self, *arguments):
        argv = ["tmux", "-N", "-u", "-S", self.socket, *map(str, arguments)]
        result = subprocess.run(argv, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    @property
    def pid(self):
        return int((self.node.folder / "top.pid").read_text())

    def text(self, styled=False):
        return self.tmux("capture-pane", "-p", *(["-e"] if styled else []))

    def shows(self, *wanted, without=()):
        """Waits for a screen with all of those texts and none of the others, and returns it."""

        def check():
            text = self.text()
            assert all(part in text for part in wanted), text
            assert not any(part in text for part in without), text
            return text

        return eventually(check)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def expect_restored(self, status):
        self.shows("before top", f"status {status}\n", "same modes", without=["q quit"])
        flags = "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}"
        assert self.tmux("display", "-p", flags) == "0 1 0\n"
