"""Headless Chromium on the sandbox's head, which has no route to anywhere else. Its driver stays
outside, and speaks to it through a pipe."""
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness import SANDBOX, Cluster, wait_for

# The sandbox needs root, and Chromium as root needs --no-sandbox.
FLAGS = ["--headless", "--no-sandbox", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic",
         "--no-first-run", "--disable-background-networking", "--disable-component-update",
         "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server", "--window-size=1280,900",
         "--ignore-certificate-errors"]  # as a user does who has compared the fingerprint


class Browser:
    def __init__(self, cluster: Cluster, driver: webdriver.Chrome) -> None:
        self.cluster, self.driver = cluster, driver

    def open(self, *arguments: object, user: str = "root") -> None:
        """Follows a link from `rollcall web`."""
        link = self.cluster.rollcall("web", *arguments, user=user).ok()["url"]
        self.driver.get("about:blank")
        self.driver.get(link)

    def run(self, script: str, *arguments: object) -> Any:
        return self.driver.execute_script(script, *arguments)

    def each(self, selector: str, member: str = "innerText") -> list[Any]:
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".map((element) => element[arguments[1]])", selector, member)

    def see(self, text: str, selector: str = "main") -> None:
        __tracebackhide__ = True
        wait_for(lambda: text in (shown := "\n".join(self.each(selector))) or shown, True)

    def click(self, text: str) -> None:
        path = f"//*[self::a or self::button or self::summary][normalize-space() = '{text}']"

        def clicked() -> bool:
            try:
                self.driver.find_element(By.XPATH, path).click()
            except (NoSuchElementException, StaleElementReferenceException):
                return False  # it is not drawn yet, or a refresh has just replaced it
            return True
        wait_for(clicked)

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def focused(self) -> str:
        return self.driver.switch_to.active_element.accessible_name

    def sign(self, selector: str) -> str:
        return self.run("return getComputedStyle(document.querySelector(arguments[0]), '::before')"
                        ".content", selector)

    def requests(self) -> list[str]:
        return self.run("return performance.getEntriesByType('resource').map((one) => one.name)")

    def complaints(self) -> list[str]:
        """Script errors and breaches of the content policy, since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]


@contextmanager
def open_browser(cluster: Cluster, folder: Path) -> Iterator[Browser]:
    launcher = folder / "chromium"
    launcher.write_text(f'#!/bin/sh\ncd /tmp && exec {shlex.quote(str(SANDBOX))} run chromium "$@"')
    launcher.chmod(0o755)
    options = webdriver.ChromeOptions()
    options.binary_location = str(launcher)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in [*FLAGS, f"--user-data-dir={folder}/profile"]:
        options.add_argument(flag)
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    try:
        yield Browser(cluster, driver)
    finally:
        driver.quit()
