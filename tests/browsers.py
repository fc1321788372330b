"""One reader's hands and eyes, in Chromium through Playwright or in Firefox through Marionette."""

import base64
import io
import json
from unicodedata import normalize

from marionette_driver import By
from marionette_driver.keys import Keys
from pypdf import PdfReader


class Reader:
    def each(self, selector, expression):
        """The JavaScript expression's value for each element `x` that the selector finds."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.map(x => {expression})")

    def texts(self, selector):
        return self.each(selector, "x.textContent.trim()")

    def is_wider_than_the_screen(self):
        return self.value("document.documentElement.scrollWidth > innerWidth")

    def printed(self):
        """The text of the A4 pages, without any white space."""
        pages = PdfReader(io.BytesIO(self.pdf())).pages
        text = normalize("NFKC", "".join(page.extract_text() for page in pages))  # for ligatures
        return "".join(text.split())


class Chromium(Reader):
    def __init__(self, page):
        self.page = page

    def value(self, expression):
        return self.page.evaluate(expression)

    def hover(self, selector):
        self.page.locator(selector).first.hover()

    def click(self, selector):
        self.page.locator(selector).first.click()

    def press_right(self, selector):
        self.page.locator(selector).first.press("ArrowRight")

    def fill(self, selector, text):
        self.page.locator(selector).first.fill(text)

    def choose(self, selector, text):
        self.page.locator(selector).first.select_option(label=text)

    def narrow(self):
        self.page.set_viewport_size({"width": 360, "height": 700})

    def pdf(self):
        return self.page.pdf(format="A4")


class Firefox(Reader):
    def __init__(self, session):
        self.session = session

    def _first(self, selector):
        element = self.session.find_element(By.CSS_SELECTOR, selector)
        self.session.execute_script("arguments[0].scrollIntoView({block: 'center'})", [element])
        return element

    def value(self, expression):
        return self.session.execute_script(f"return {expression}")

    def hover(self, selector):
        mouse = self.session.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(0, 0, origin=self._first(selector)).perform()

    def click(self, selector):
        self._first(selector).click()

    def press_right(self, selector):
        self._first(selector).send_keys(Keys.ARROW_RIGHT)

    def fill(self, selector, text):
        self._first(selector).send_keys(text)

    def choose(self, selector, text):
        options = self._first(selector).find_elements(By.TAG_NAME, "option")
        next(each for each in options if each.text == text).click()

    def narrow(self):
        self.session.set_window_rect(width=500, height=800)  # its least

    def pdf(self):
        a4 = {"page": {"width": 21, "height": 29.7}, "shrinkToFit": False}
        return base64.b64decode(self.session._send_message("WebDriver:Print", a4, key="value"))
