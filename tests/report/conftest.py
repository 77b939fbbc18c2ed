import os
import re
import shutil
import subprocess

import pytest


@pytest.fixture
def title_in_browser(tmp_path):
    """Gives a page's title after its scripts have run in headless Chromium."""
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("chromium is not on PATH")

    def title(text):
        (tmp_path / "used.html").write_text(text, encoding="utf-8")
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
        flags += " disable-component-update no-proxy-server dump-dom virtual-time-budget=5000"
        flags += " no-sandbox" if os.geteuid() == 0 else ""
        command = [
            browser,
            *(f"--{flag}" for flag in flags.split()),
            f"--user-data-dir={tmp_path / 'profile'}",
        ]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND", (tmp_path / "used.html").as_uri()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        return re.search("<title>(.*?)</title>", done.stdout)[1]

    return title
