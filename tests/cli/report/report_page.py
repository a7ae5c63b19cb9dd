"""A report, opened from its file in headless Chromium."""

import shutil

import pytest

webdriver = pytest.importorskip("selenium.webdriver", reason="`scripts/deps ci` installs Selenium")

CHROMIUM_FLAGS = [
    "--headless=new",
    "--no-sandbox",  # It cannot start one as root, or in most containers.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1280,1000",
]


def start_browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("`scripts/deps ci` installs Chromium and its driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=webdriver.chrome.service.Service(driver), options=options)


class Page:
    def __init__(self, browser, node):
        self.browser = browser
        self.node = node
        self.path = node.folder / "report.html"

    def open(self, *arguments):
        """Makes a report with those arguments and loads it. Returns what gpumemctl said."""
        said = self.node.ctl("report", "-o", self.path, *arguments).stdout
        self.browser.get(self.path.as_uri())
        self.expect_no_errors()
        self.settle()
        return said

    def settle(self):
        """Waits out the frame in which new charts learn their size."""
        self.browser.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )

    def expect_no_errors(self):
        """Script errors, blocked content and failed requests all land in this log."""
        entries = self.browser.get_log("browser")
        assert not entries, entries

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def one(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        return self.one(selector).text

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def rows(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".map(row => [...row.cells].map(cell => cell.textContent))",
            f"{selector} :is(tbody, tfoot) tr",
        )

    def centre(self, element):
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def click(self, selector, start):
        """Clicks the first such element whose text starts that way."""
        texts = self.texts(selector)
        matches = [i for i, text in enumerate(texts) if text.startswith(start)]
        assert matches, texts
        self.centre(self.all(selector)[matches[0]]).click()
        self.settle()

    def actions(self):
        return webdriver.ActionChains(self.browser, duration=0)

    def press(self, *keys):
        """Types into whatever has the focus. A key is a character, or a name such as ENTER."""
        self.actions().send_keys(*[getattr(webdriver.Keys, key, key) for key in keys]).perform()
