"""The pages in a live Airflow: who is let in, and a teacher's morning in a real browser."""

import html
import re
import time
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from cefrflow import samples
from cefrflow.runner.home import Home
from support.project import NAME, read_dataset
from support.reviewing import review_of

pytestmark = pytest.mark.airflow
expect.set_options(timeout=90_000)
REPO, DAY = "school/levels", "2026-03-01"
FIRST = samples.read("swedish")[0]["text"]
MARKUP = "</blockquote><img src=/x onerror=alert(1)><script>alert(2)</script> {{ 7*7 }} & hej"
OWN_PAGE = {"X-Requested-With": "cefrflow", "Sec-Fetch-Site": "same-origin"}
REVIEWS = f"/cefrflow/pipelines/{NAME}/reviews"


@pytest.fixture(scope="module")
def night(school):
    """The id of the scheduled run, once it has ended."""
    admin, deadline = school.simple.client("admin"), time.monotonic() + 300
    query = {"run_type": "scheduled", "state": ["success", "failed"]}
    while not (ended := admin.get(f"/api/v2/dags/{NAME}/dagRuns", params=query).json().get("dag_runs")):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.5)
    assert ended[0]["state"] == "success", f"see {Home(school.project.config).logs}"
    return ended[0]["dag_run_id"]


def withdrawal(school):
    return review_of(school.project, FIRST, None).model_dump()


@pytest.mark.parametrize(
    ("site", "user", "rights"),
    [
        ("simple", None, ""),
        ("simple", "reader", "read"),
        ("simple", "admin", "read edit"),
        ("fab", None, ""),
        ("fab", "nobody", ""),
        ("fab", "neighbour", ""),
        ("fab", "reader", "read"),
        ("fab", "teacher", "read edit"),
    ],
)
def test_every_route_needs_the_login_and_the_right_on_that_dag(school, night, site, user, rights):
    client, body = getattr(school, site).client(user), withdrawal(school)
    assert len(school.routes) >= 6
    for method, route in school.routes:
        path = "/cefrflow" + route.replace("{dag_id}", NAME).replace("{run_id:path}", quote(night))
        response = client.request(method, path, json=body, headers=OWN_PAGE)
        allowed = ("edit" if method != "GET" or "review" in route else "read") in rights
        if user is None:
            assert response.status_code == 401, route
        else:
            assert response.status_code in ((200, 204) if allowed or route == "/" else (403,)), route
        if method == "GET":
            assert (NAME in response.text) == allowed, route
            assert (FIRST in response.text) == (allowed and "review" in route), route


def test_the_overview_shows_only_the_dags_that_the_user_may_read(school):
    def shown(site, user):
        return sorted(re.findall(r'data-pipeline="(\w+)"', site.client(user).get("/cefrflow/").text))

    assert [shown(school.fab, user) for user in ("teacher", "neighbour", "nobody")] == [[NAME], ["other"], []]
    assert shown(school.simple, "reader") == [NAME, "other"]
    sideways = school.fab.client("neighbour").get(f"/cefrflow/pipelines/{NAME}", params={"dag_id": "other"})
    assert sideways.status_code == 403


def test_another_site_cannot_write(school):
    admin, body, before = school.simple.client("admin"), withdrawal(school), school.project.store.reviews().version
    script = {"X-Requested-With": "cefrflow"}
    for headers in (
        {},
        {"Sec-Fetch-Site": "same-origin"},
        script | {"Sec-Fetch-Site": "same-site"},
        script | {"Sec-Fetch-Site": "cross-site"},
        script | {"Origin": "http://127.0.0.1:1"},
        script | {"Origin": "null"},
    ):
        assert admin.post(REVIEWS, json=body, headers=headers).status_code == 403, headers
    assert school.project.store.reviews().version == before
    assert admin.post(REVIEWS, json=body, headers=script | {"Origin": school.simple.url}).status_code == 204


def test_a_bad_request_is_explained(school):
    admin, body = school.simple.client("admin"), withdrawal(school)
    for change, status, said in [
        ({"reviewed_label": "D1"}, 422, "must be one of A1"),
        ({"reviewer": "someone else"}, 422, "reviewer"),
        ({"wording": "older"}, 409, "edited or removed"),
    ]:
        response = admin.post(REVIEWS, json=body | change, headers=OWN_PAGE)
        assert (response.status_code, said in response.json()["detail"]) == (status, True)
    for path, status, said in [
        ("cefrflow_upkeep", 404, "is not a pipeline"),
        (f"{NAME}/runs/<b>", 404, "no record of the run &lt;b&gt;"),
        (f"{NAME}/review?skip=-1", 422, "skip"),
    ]:
        response = admin.get(f"/cefrflow/pipelines/{path}")
        assert (response.status_code, said in response.text) == (status, True)


def submit_backfill(page, day):
    page.get_by_test_id("trigger-dag-button").first.click()
    form = page.get_by_role("dialog").first
    form.get_by_text("Backfill", exact=True).click()
    for end in (0, 1):
        form.get_by_test_id("datetime-input").nth(end).click()
        date = page.locator("input[placeholder='YYYY/MM/DD']:visible")
        date.fill(day.replace("-", "/"))
        form.get_by_text("Date Range").click()
        expect(date).to_have_count(0)
    with page.expect_response(
        lambda response: response.url.endswith("/backfills") and response.request.method == "POST"
    ):
        form.get_by_role("button", name="Run Backfill").click()


def test_a_backfill_from_the_form_a_correction_and_the_next_publish(school, night, browser, tmp_path):
    project, url = school.project, school.simple.url
    typed = f"<p>{html.escape(MARKUP)}</p>"  # as a learning platform saves it
    project.write("late.csv", [{"text": text, "dag": DAY} for text in (typed, "Vi ses i morgon.", "")])
    project.ingest()
    page = browser.new_page(viewport={"width": 1400, "height": 1100}, color_scheme="dark")
    page.set_default_timeout(120_000)
    requests, faults, ours = [], [], page.frame_locator("iframe")
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.goto(url)
    page.fill("input[name=username]", "admin")
    page.fill("input[name=password]", school.simple.passwords["admin"])
    page.click("button[type=submit]")
    page.locator("a[href$='/plugin/cefrflow']").click()
    expect(ours.locator(f"[data-pipeline={NAME}]")).to_contain_text("2 texts pending")
    expect(ours.locator("html")).to_have_css("color-scheme", "dark")

    page.goto(f"{url}/dags/{NAME}/plugin/cefrflow-report")
    expect(ours.locator("[data-section=backfills]")).to_contain_text(f"--from {DAY} --to {DAY}")
    submit_backfill(page, DAY)
    ours.get_by_role("link", name="Report").click()
    expect(ours.locator("[data-run='backfill success']")).to_contain_text(f"backfill of {DAY}")
    expect(ours.locator(f"[data-day='{DAY}']")).to_have_attribute("title", re.compile("3 in, 2 done, 0 pending, 1 rej"))
    expect(ours.locator("[data-section=rejects]")).to_contain_text("late.csv, row 4")

    ours.get_by_role("link", name="Review").click()
    expect(ours.locator(".text.current")).to_be_visible()
    texts = ours.locator(".text blockquote").all_text_contents()
    grades = [text.get_attribute("data-grade") for text in ours.locator(".text").all()]
    assert (len(texts), MARKUP in texts, ours.locator("img").count()) == (5, True, 0)
    key, corrected = ("1", "A1") if grades[0] == "C2" else ("6", "C2")
    for pressed in (key, "Enter", "3", "Backspace"):
        page.keyboard.press(pressed)
    expect(ours.locator(".text output")).to_have_text(
        [f"Corrected to {corrected}", f"Confirmed {grades[1]}", "Withdrawn", "", ""]
    )
    ours.get_by_role("link", name="Review").click()
    expect(ours.locator("[data-section=recent]")).to_contain_text("admin")
    assert ours.locator(".text blockquote").all_text_contents() == texts[2:]

    repo = school.hub.dataset(REPO)
    backfill_commit = repo.sha
    assert project.step("publish", env=school.environment)["result"]["commit"].endswith(repo.sha)
    rows = {row["text"]: (row["level"], row["reviewed_label"]) for row in read_dataset(repo.save(tmp_path / "copy"))}
    assert rows == dict(zip(texts, zip(grades, [corrected, grades[1], None, None, None], strict=True), strict=True))

    admin = school.simple.client("admin")
    (run,) = admin.get(f"/api/v2/dags/{NAME}/dagRuns", params={"run_type": "backfill"}).json()["dag_runs"]
    page.goto(f"{url}/dags/{NAME}/runs/{run['dag_run_id']}/tasks/publish/details")
    commit = f"{school.hub.url}/datasets/{REPO}/commit/{backfill_commit}"
    expect(page.get_by_role("link", name="Hub commit")).to_have_attribute("href", commit)
    page.get_by_role("link", name="Run report").click()
    expect(ours.locator(".verdict")).to_contain_text("This backfill run went well")
    expect(ours.locator("[data-step=annotate]")).to_contain_text("2 texts")
    expect(ours.locator("[data-step=publish]")).to_contain_text(backfill_commit[:12])
    assert faults == []
    assert [request for request in requests if not request.startswith((url, "data:", "blob:"))] == []
