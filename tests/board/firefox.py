"""The Runs tab's ways out, in stock Firefox through its own driver: python -m tests.board.firefox."""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from marionette_driver import By
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from PIL import Image

from tests import logs
from tests.board import servers


@contextlib.contextmanager
def firefox(folder):
    profile = folder / "profile"
    profile.mkdir()
    (profile / "user.js").write_text(f"""
        user_pref("marionette.port", 0);
        user_pref("browser.download.folderList", 2);
        user_pref("browser.download.dir", "{folder}");
        user_pref("browser.download.alwaysOpenPanel", false);
        user_pref("network.dns.forceResolve", "127.0.0.1");""")
    command = [shutil.which("firefox") or "firefox-esr", "--headless", "--marionette", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = profile / "MarionetteActivePort"
            driver = Marionette(port=int(logs.eventually(lambda: port.exists() and port.read_text())))
            driver.start_session()
            driver.timeout.implicit = 60
            driver.set_window_rect(width=1280, height=1000)
            yield driver
        finally:
            process.terminate()


def check(ws, driver, url):
    def find(selector):
        return driver.find_element(By.CSS_SELECTOR, selector)

    def visit(address):
        driver.navigate("about:blank")
        driver.navigate(address)
        driver.switch_to_frame(find("iframe[src*=dbimport_runs]"))
        find(".plot .line")

    def downloaded(label, name):
        find(f"[aria-label='{label}']").click()
        logs.eventually(
            lambda: (ws.path / name).exists() and (ws.path / name).stat().st_size and not list(ws.path.glob("*.part"))
        )
        return ws.path / name

    visit(f"{url}/#dbimport_runs&runs.smoothing=0.9")
    find("[data-run='é 1'] .clipped").click()
    find(".plot").send_keys("+")
    logs.eventually(lambda: find(".legend").text == "é 1" and find(".chart").get_attribute("aria-busy") == "false")
    ticks = find(".drawing").text
    address = driver.execute_script("return parent.location.href")
    visit(address)
    logs.eventually(lambda: (find(".legend").text, find(".drawing").text) == ("é 1", ticks))

    assert pd.read_csv(downloaded("Download as CSV", "scalars.csv")).value.tolist() == list(range(5000))
    assert pd.read_csv(downloaded("Download the table as CSV", "runs.csv")).run.tolist() == ["b", "é 1"]
    picture = Image.open(downloaded("Download as PNG", "loss.png")).convert("RGB")
    assert (0x1F, 0x77, 0xB4) in {colour for _, colour in picture.crop((0, 100, 2000, 800)).getcolors(1 << 16)}
    find("[aria-label='Copy as command']").click()
    find("[role=combobox]").send_keys(Keys.CONTROL, "v")
    command = find("[role=combobox]").get_property("value")
    assert command.startswith("dbimport plot") and "--run 'é 1'" in command and "--xlim" in command, command


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        workspace = logs.Workspace(Path(name))
        for since, run in enumerate(("é 1", "b"), 1000):
            workspace.write(logs.scalars(range(5000), since=since), run=run)
        workspace.reload()
        with servers.ours(workspace) as board, firefox(workspace.path) as browser:
            check(workspace, browser, board.url)
            print(f"Firefox {browser.session_capabilities['browserVersion']}: downloads, clipboard and address work.")
