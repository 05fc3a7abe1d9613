"""Drives the system's Chromium or Firefox. Elements are named by CSS selectors."""

import os

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait
from support import require

# The drivers are the system's, so Selenium has nothing to download or report.
os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")


def _chromium():
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = require("chromium"), True
    for argument in "--headless", "--no-sandbox", "--disable-background-networking", "--disable-dev-shm-usage":
        options.add_argument(argument)
    return webdriver.Chrome(options, webdriver.ChromeService(require("chromedriver")))


def _firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = require("firefox-esr"), True
    options.add_argument("-headless")
    return webdriver.Firefox(options, webdriver.FirefoxService(require("geckodriver")))


BROWSERS = {"chromium": _chromium, "firefox": _firefox}


class Tab:
    def __init__(self, browser):
        self.driver = BROWSERS[browser]()
        self.trouble = []  # errors, and all that was logged
        self.driver.script.add_javascript_error_handler(lambda entry: self.trouble.append(entry.text))
        self.driver.script.add_console_message_handler(lambda entry: self.trouble.append(entry.text))

    def open(self, url, width=1200, height=900):
        self.driver.get("about:blank")  # otherwise an address that differs only after its # would load nothing
        viewport = {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)
        self.driver.get(url)
        self.wait_for("#box-0")

    def reload(self):
        self.driver.refresh()
        self.wait_for("#box-0")

    def wait_for(self, selector):
        WebDriverWait(self.driver, 60, 0.02).until(lambda _: self.all(selector))

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(arguments[0])].map(each => each.textContent)", selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def value(self, selector):
        return self.all(selector)[0].get_property("value")

    def box(self, selector):
        return self.evaluate("document.querySelector(arguments[0]).getBoundingClientRect().toJSON()", selector)

    def click(self, selector, text=""):
        """The first one whose text starts so."""
        index = next(index for index, its_text in enumerate(self.texts(selector)) if its_text.startswith(text))
        self.all(selector)[index].click()

    def select(self, selector, value):
        Select(self.all(selector)[0]).select_by_value(value)

    def press(self, *keys, holding=None):
        """In whatever has the focus."""
        actions = ActionChains(self.driver)
        if holding:
            actions.key_down(holding).send_keys(*keys).key_up(holding).perform()
        else:
            actions.send_keys(*keys).perform()

    def drag(self, selector, start, end):
        """From and to these shares of the element's width."""
        target, width = self.all(selector)[0], self.box(selector)["width"]
        actions = ActionChains(self.driver, duration=0).move_to_element_with_offset(target, (start - 0.5) * width, 0)
        actions.click_and_hold().move_by_offset(round((end - start) * width), 0).release().perform()
