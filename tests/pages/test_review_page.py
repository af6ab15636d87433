"""The review page in Chromium, under FAB."""

import html
import re

import pytest
from playwright.sync_api import expect

from cefrflow import samples
from cefrflow.review.reviews import opinions
from cefrflow.store.counts import delete_counts
from support.project import NAME, Project
from support.reviewing import grade_draws, queued
from support.site import under_fab

pytestmark = pytest.mark.airflow
MARKUP = "</blockquote><img src=/x onerror=alert(1)><script>alert(2)</script> {{ 7*7 }} & hej"
LONG = "\n\n".join(row["text"] for row in samples.read("ielts")[:6]) + " That is all."
SWEDISH = [row["text"] for row in samples.read("swedish")]


@pytest.fixture(scope="module")
def school(tmp_path_factory, prototype, band):
    project = Project(
        tmp_path_factory.mktemp("reviews"), "prototype", prototype, columns={"date": "dag", "learner": "elev"}
    )
    rows = [(text, "2026-03-01", f"Elev {number % 40}") for number, text in enumerate(SWEDISH)]
    rows += [(f"<p>{html.escape(MARKUP)}</p>", "2026-03-02", "Sara Berg"), (SWEDISH[0], "2026-03-03", "Sara Berg")]
    project.write("a.csv", [dict(zip(("text", "dag", "elev"), row, strict=True)) for row in rows])
    essays = project.beside(
        "essays", sources=[{"path": "essays"}], columns={}, annotator={"kind": "band", "model": str(band)}
    )
    project.write("../essays/a.csv", [{"text": text, "question": "Why?"} for text in (LONG, "I agree.", "I do not.")])
    for each in (project, essays):
        each.run()
    with under_fab(project) as site:
        yield project, essays, site


@pytest.fixture
def visit(school, browser):
    """Each test starts with no reviews."""
    pages, faults = [], []

    def open_page(user="maja", pipeline=NAME, view=""):
        pages.append(page := school[2].page(browser, user, viewport={"width": 1200, "height": 700}))
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.goto(f"/cefrflow/pipelines/{pipeline}/review{view}")
        expect(page.locator(".text.current, form")).to_be_visible()
        return page

    yield open_page
    for page in pages:
        page.context.close()
    for project in school[:2]:
        project.store.reviews().overwrite([])
        delete_counts(project.store)
    assert faults == []


def stored(project):
    return opinions(project.store.reviews().scan().sort("reviewed_at").collect())


def ids(page):
    return page.locator(".text").evaluate_all("texts => texts.map(text => text.dataset.id)")


def search(page, **terms):
    for name in ("words", "learner", "id", "day"):
        page.fill(f"[name={name}]", terms.get(name, ""))
    with page.expect_response("**/search?*"):
        page.get_by_role("button", name="Search").click()
    expect(page.locator(".results:not([aria-busy]) .card").first).to_be_visible()


def test_keys_grade_confirm_and_withdraw_and_a_draw_hides_the_model_until_then(school, visit):
    page = visit()
    texts, guess = page.locator(".text"), page.locator(".text").nth(2).locator(".guess").get_attribute("value")
    expect(page.locator("[data-drawn]")).to_have_count(5)
    assert not re.search("model says|likely|guess", texts.nth(1).inner_html())
    for key in ("b", "1", "Enter", "3"):  # that Enter only ends what was typed
        page.keyboard.press(key)
    expect(texts.nth(1)).to_contain_text("The model says")
    page.wait_for_timeout(1000)
    for key in ("Enter", "Enter", "6", "Backspace"):
        page.keyboard.press(key)
    expect(texts.nth(3).locator("output")).to_have_text("Withdrawn")
    saved = stored(school[0]).select("id", "reviewed_label", "drawn", "reviewer").rows()
    first, second, third, *_ = ids(page)
    assert saved == [(first, "B1", False, "maja"), (second, "B1", True, "maja"), (third, guess, False, "maja")]
    expect(page.locator("[data-section=draws]")).to_contain_text("99 more random draws are needed")


def test_a_double_click_grades_one_text(school, visit):
    page = visit()
    page.locator(".text").nth(3).locator("[value=C1]").dblclick(delay=150)
    expect(page.locator("[data-state=saved]")).to_have_count(1)
    assert school[0].store.reviews().scan().collect().select("id", "reviewed_label").rows() == [(ids(page)[3], "C1")]


@pytest.mark.parametrize(
    ("typed", "delay", "meant"), [("6.5\n", 20, "6.5"), ("6,5", 1100, "6.5"), ("7.0", 20, "7.0"), ("7", 20, "7.0")]
)
def test_a_typed_band_grades_one_text(school, visit, typed, delay, meant):
    page = visit(pipeline="essays")
    page.keyboard.type(typed, delay=delay)
    expect(page.locator("[data-state=saved] output")).to_have_text([re.compile(meant)])
    assert stored(school[1]).select("id", "reviewed_label").rows() == [(ids(page)[0], meant)]


def test_whole_bands_in_a_row_go_to_a_text_each(school, visit):
    page = visit(pipeline="essays")
    page.keyboard.type("67y")
    expect(page.locator("[data-state=saved]")).to_have_count(3)
    assert stored(school[1]).select("id", "reviewed_label").rows() == list(
        zip(ids(page), ["6.0", "7.0", "6.5"], strict=True)
    )


def test_a_stray_decimal_point_regrades_no_earlier_text(school, visit):
    page = visit(pipeline="essays")
    page.keyboard.type("6")
    expect(page.locator("[data-state=saved]")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.type(".5")
    expect(page.locator(".current output")).to_have_text(".5 is no grade")
    assert stored(school[1])["reviewed_label"].to_list() == ["6.0"]


def test_all_of_a_long_essay_can_be_read_with_the_grades_beside_it(visit):
    essay = visit(pipeline="essays").locator(".text", has_text="That is all.")
    assert essay.locator("blockquote").evaluate(
        "own => own.scrollHeight <= own.clientHeight + 1 && own.clientHeight > 700"
    )
    essay.locator("code").scroll_into_view_if_needed()
    expect(essay.locator("[value='6.5']")).to_be_in_viewport()


def test_a_text_out_of_view_is_not_graded(school, visit):
    page = visit()
    page.locator(".more").scroll_into_view_if_needed()
    page.keyboard.press("1")
    expect(page.locator(".current")).to_be_in_viewport()
    shown = page.locator(".current").get_attribute("data-id")
    page.keyboard.press("2")
    expect(page.locator("[data-state=saved]")).to_have_count(1)
    assert stored(school[0]).select("id", "reviewed_label").rows() == [(shown, "A2")] != [(ids(page)[0], "A2")]


def test_a_save_that_fails_shows_and_outlives_a_reload(school, visit):
    page = visit()
    page.route("**/reviews?*", lambda route: route.fulfill(status=503, body="Away"))
    first = ids(page)[:2]
    page.keyboard.type("45")
    expect(page.get_by_role("alert")).to_contain_text("Not saved yet: 2")
    page.reload()
    expect(page.locator("[data-state=failed] output")).to_have_text(["Not saved yet: B2", "Not saved yet: C1"])
    page.unroute("**/reviews?*")
    expect(page.locator("[data-state=saved]")).to_have_count(2)
    assert stored(school[0]).select("id", "reviewed_label").rows() == list(zip(first, ["B2", "C1"], strict=True))
    page.locator(".text").nth(2).evaluate("text => text.dataset.wording = 'edited since'")
    page.locator(".text").nth(2).locator("[value=A1]").click()
    expect(page.get_by_role("alert")).to_contain_text("A review was not saved. This text has been edited")


def test_the_next_page_passes_over_no_text(school, visit):
    everything = [text.id for text in queued(school[0], "maja", count=20)]
    delete_counts(school[0].store)
    page = visit()
    for key in ("1", "ArrowDown", "2", "3"):
        page.keyboard.press(key)
    with page.expect_navigation():
        page.get_by_role("button", name="Next texts").press("Enter")
    assert ids(page) == [everything[1], *everything[4:]]


def test_two_teachers_get_different_texts_and_keep_their_own_grades(school, visit):
    maja, omar = visit("maja"), visit("omar")
    assert len({*ids(maja), *ids(omar)}) == 20
    shared = ids(maja)[0]
    maja.keyboard.press("2")
    expect(maja.locator("[data-state=saved]")).to_have_count(1)
    omar.get_by_role("link", name="Search").click()
    search(omar, id=shared)
    omar.keyboard.press("4")
    expect(omar.locator(".opinions")).to_contain_text(re.compile(r"Teachers disagree:\s*maja: A2\s*You: B2 \(latest\)"))
    maja.get_by_role("link", name="Disagreements").click()
    expect(maja.locator(".opinions")).to_contain_text("omar: B2")
    maja.get_by_role("link", name="Report").click()
    expect(maja.locator("[data-section=agreement]")).to_contain_text(
        re.compile(r"Two teachers\s*0%.*Model and teacher", re.S)
    )
    omar.get_by_role("link", name="My reviews").click()
    omar.get_by_role("button", name="Withdraw mine").click()
    expect(omar.locator(".text output")).to_have_text("Withdrawn")
    assert stored(school[0]).select("id", "reviewer", "reviewed_label").rows() == [(shared, "maja", "A2")]


def test_search_finds_any_text_as_text_and_a_repeated_one_can_be_graded(school, visit):
    page, words = visit(view="/search"), lambda: page.locator("blockquote").all_text_contents()
    search(page, learner=" sara  BERG")
    assert (words(), page.locator("img").count(), "sara" in page.url) == ([SWEDISH[0], MARKUP], 0, False)
    search(page, words="<SCRIPT>alert(2) {{")
    assert words() == [MARKUP]
    search(page, day="2026-03-01")
    first = ids(page)
    page.get_by_role("button", name="Next texts").click()
    expect(page.locator(f"[data-id='{first[0]}']")).to_have_count(0)
    assert len({*first, *ids(page)}) == 20
    search(page, words=SWEDISH[0])
    page.keyboard.type("12")
    expect(page.locator("[data-state=saved]")).to_have_count(2)
    assert stored(school[0]).select("id", "reviewed_label").rows() == list(zip(ids(page), ["A1", "A2"], strict=True))


def test_the_hundredth_draw_offers_to_calibrate(school, visit):
    project = school[0]
    grade_draws(project, 99)
    page = visit()
    expect(page.locator("[data-section=draws]")).to_contain_text("1 more random draw is needed")
    page.locator("[data-drawn] [value=B1]").first.click()
    page.get_by_role("button", name="Calibrate on 100 random draws").click()
    expect(page.locator("[data-section=draws]")).to_contain_text("Calibrated on 100 random draws")
    project.run()
    assert set(project.column("calibrated")) == {True}
    page.get_by_role("link", name="Report").click()
    expect(page.locator(".chart", has_text="Random draws by month")).to_contain_text("Of 100 random draws")
    page.go_back()
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("button", name="Calibrate on")).to_be_visible()
