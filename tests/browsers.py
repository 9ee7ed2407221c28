"""A real Chromium with no network, and working the review page as a person would."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import Queue
from threading import Event

import pytest

from tests.archives import trees
from treescout.archive.inventory import best_crops
from treescout.archive.stores.opening import open_archive
from treescout.workflows import review

LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
# No name can be looked up, so only the review's own address is within reach.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu", "--disable-quic"]


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the dev extra")
    program = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=OFFLINE) as browser,
    ):
        yield browser


@contextmanager
def watched_page(browser, viewport=LAPTOP, **options):
    """It must end with no error, no alert, no breach of its policy, and no request beyond its own file or server."""
    with browser.new_context(viewport=viewport, **options) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "console",
            lambda line: line.type == "error" and "status of 400" not in line.text and faults.append(line.text),
        )
        own = ("file:", "data:", "http://127.0.0.1:")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        yield page
        assert faults == []


def open_file(page, path):
    page.context.set_offline(True)
    page.goto(path.as_uri())
    page.wait_for_selector(".leaflet-tile-loaded")


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


@contextmanager
def reviewing(archive, **options):
    """The address of a review, which ends with the block."""
    addresses, stop = Queue(), Event()
    with ThreadPoolExecutor(1) as pool:
        served = pool.submit(review, archive, ready=addresses.put, stop=stop, **options)
        served.add_done_callback(lambda _: addresses.put(None))
        try:
            yield addresses.get() or served.result()
        finally:
            stop.set()
        served.result()


def pictured(archive):
    """By ID: the trees of which a crop is stored."""
    with open_archive(archive) as store:
        rows = trees(archive)
        return {tree_id: rows[tree_id] for tree_id, _ in best_crops(store, rows)}


class Reviewer:
    """Knows each tree's species by sight, and counts what it does: a click, a key, or a name typed with its Enter."""

    def __init__(self, page, address, truth=None):
        self.page, self.truth, self.actions = page, truth, 0
        page.goto(address)
        self._settle()

    def shown(self):
        return self.page.eval_on_selector_all("#group:not([hidden]) .tile", "all => all.map(e => +e.dataset.tree)")

    def press(self, key):
        self.page.keyboard.press(key)
        self._done()

    def click(self, selector):
        self.page.click(selector)
        self._done()

    def type_name(self, species):
        self.page.keyboard.type(species)
        self.press("Enter")

    def name_group(self):
        """Names the commonest species of the group in view, after leaving out the trees that differ."""
        kinds = {tree: self.truth[tree] for tree in self.shown()}
        kind = max(kinds.values(), key=list(kinds.values()).count)
        for tree in (tree for tree, own in kinds.items() if own != kind):
            self.click(f"[data-tree='{tree}']")
        known = self.page.locator("#species b").all_inner_texts()
        if kind is None:
            self.press("Delete")
        elif f"“{kind}”" in self.page.inner_text("#accept"):
            self.press("Enter")
        elif kind in known:
            self.press(str(known.index(kind) + 1))
        else:
            self.type_name(kind)

    def name_the_map(self):
        """Names the groups until each species has five trees, teaches, and then names what is still unknown."""
        wanted = len(set(self.truth.values()) - {None})
        while self.shown() and sum(int(n) >= 5 for n in self.page.locator("#species span").all_inner_texts()) < wanted:
            self.name_group()
        self.click("#teach")
        while self.shown() and "The model names" not in self.page.inner_text("#about"):
            self.name_group()

    def check_the_rest(self):
        """Goes through the trees that the model has named."""
        while self.shown():
            self.name_group()

    def _done(self):
        self.actions += 1
        self._settle()

    def _settle(self):
        self.page.wait_for_selector("body[aria-busy=false]")
