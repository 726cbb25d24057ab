"""The Prefect UI in headless Chromium. To renew the pictures in the docs, set SCREENSHOTS=docs/images."""

import os
import shutil
from pathlib import Path

import pytest

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]


@pytest.fixture
def expect():
    # Imported here, so that the other tests are collected without the `browser` group.
    from playwright.sync_api import expect

    expect.set_options(timeout=120_000)
    return expect


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need Chromium on the PATH."
    with sync_playwright() as playwright:
        only_local = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[only_local])
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.set_default_timeout(120_000)
        yield page
        browser.close()


@pytest.fixture
def shoot(page, tmp_path):
    def save(name):
        page.wait_for_timeout(1500)  # The graph is a canvas that eases into place.
        clip = {"x": 256, "y": 0, "width": 944, "height": 982}
        page.screenshot(path=Path(os.environ.get("SCREENSHOTS", tmp_path)) / f"{name}.png", clip=clip)

    return save


def test_a_run_shows_its_steps_their_states_and_its_artifacts(site, committed_run, page, expect, shoot):
    states = site.steps(committed_run, 4)
    page.goto(f"{site.url}/runs/flow-run/{committed_run}")

    page.get_by_role("tab", name="Task Runs").click()
    panel = page.get_by_role("tabpanel", name="Task Runs")
    for step in ("customer", "orders", "tickets[0]", "tickets[1]"):
        expect(panel.get_by_role("link", name=step, exact=True)).to_be_visible()
    expect(panel.get_by_text("Committed", exact=True)).to_have_count(1)
    assert states["orders"] == "Committed"
    shoot("run")

    page.get_by_role("tab", name="Artifacts").click()
    panel = page.get_by_role("tabpanel", name="Artifacts")
    panel.get_by_role("link").filter(has_text="why each skill").first.click()
    drawing = page.locator("svg[aria-roledescription^=flowchart]")
    expect(drawing.locator(".node")).to_contain_text(["shop/find_customer", "shop/list_orders", "shop/create_ticket"])
    expect(drawing.locator(".flowchart-link")).to_have_count(2)
    expect(page.get_by_role("cell", name="file a ticket for each late order")).to_be_visible()
    shoot("plan")

    page.go_back()
    panel.get_by_role("link").filter(has_text="speculation").first.click()
    expect(page.get_by_role("columnheader", name="Seconds saved").first).to_be_visible()


def test_the_form_shows_each_call_and_approves_them(site, page, expect):
    run = site.start("approved", queue="by-form")
    site.wait(run, "PAUSED")
    page.goto(f"{site.url}/runs/flow-run/{run}")

    page.get_by_role("button", name="Open menu").click()
    page.get_by_role("menuitem", name="Resume").click()
    form = page.get_by_role("dialog")
    expect(form).to_contain_text('"Refund order A-1"')
    expect(form).to_contain_text('"Refund order A-3"')
    assert site.log("by-form") == ["Refunds are starting"]
    form.get_by_role("switch").click()
    form.get_by_role("button", name="Resume").click()
    expect(form).to_be_hidden()

    site.wait(run)
    assert site.log("by-form") == ["Refunds are starting", "Refund order A-1", "Refund order A-3"]
