"""The pages under `cefrflow up`, and beside it under FAB: who is let in, backfills, and training."""

import json
import os
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import httpx2
import pytest
from playwright.sync_api import expect

from cefrflow import samples
from cefrflow.runner.home import Home
from cefrflow.store.journal import Entry, Journal
from support.airflow_api import AirflowApi
from support.hub import LoopbackHub
from support.project import CEFRFLOW, NAME, Project, read_dataset
from support.reviewing import review_of
from support.site import OWN_PAGE, Site, running, under_fab
from support.waiting import free_port, wait_for

pytestmark = pytest.mark.airflow
REPO, DAY = "school/levels", "2026-03-01"
FIRST = samples.read("swedish")[0]["text"]
REVIEWS, BACKFILL = (f"/cefrflow/pipelines/{NAME}/{route}" for route in ("reviews", "backfill"))
FIRST_TEXTS = [row["text"] for row in samples.read("swedish")[::6]]
# What those who have the right get, where a request is not simply done.
LET_IN = {
    ("POST", "/backfill"): 422,
    ("DELETE", "/backfill/{run_id}"): 404,
    ("POST", "/review/search"): 200,
    ("POST", "/review/calibration"): 422,
    ("GET", "/training/runs/{run_id}"): 404,
}
DAYS = {"first_day": "2020-01-01", "last_day": "2020-01-02"}


@dataclass
class School:
    project: Project
    hub: LoopbackHub
    simple: Site
    fab: Site

    @property
    def api(self):
        return AirflowApi(self.simple.url, self.simple.passwords["admin"])


@pytest.fixture(scope="module")
def school(tmp_path_factory, prototype):
    """The first pipeline has graded texts, so its first scheduled run loads no model."""
    folder, hub, port = tmp_path_factory.mktemp("pages"), LoopbackHub(), free_port()
    project = Project(folder / "project", "prototype", prototype, columns={"date": "dag"}, publish={"repo": REPO})
    project.others["other"] = {"enabled": False, "sources": [{"path": "elsewhere"}], "annotator": "band"}
    project.configure(top={"timezone": "Pacific/Kiritimati"}, split="sentences")
    project.write("first.csv", [row | {"dag": "2026-01-01"} for row in samples.read("swedish")[::6]])
    project.ingest()
    project.compute()
    own = hub.environment(folder / "hf") | {"OMP_NUM_THREADS": "1"}
    users = {"AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,reader:viewer"}
    with running(CEFRFLOW, "up", "--port", port, cwd=project.folder, env=os.environ | own | users) as up:
        assert any("is ready" in line for line in up.stdout)
        simple = Site(f"http://127.0.0.1:{port}", json.loads(Home(project.config).passwords.read_text()))
        wait_for(lambda: simple.client("admin").get(f"/api/v2/dags/{NAME}/dagRuns").json().get("dag_runs"))
        with under_fab(project, **own) as fab:
            yield School(project, hub, simple, fab)
    hub.close()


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
        ("simple", "reader", "read training"),
        ("simple", "admin", "read training edit run"),
        ("fab", None, ""),
        ("fab", "nobody", ""),
        ("fab", "neighbour", ""),
        ("fab", "reader", "read"),
        ("fab", "teacher", "read edit"),
        ("fab", "maja", "read training edit"),
        ("fab", "duty", "read training edit run"),
    ],
)
def test_every_route_needs_the_login_and_the_right_on_that_dag(school, night, site, user, rights):
    """No request here changes anything: what is let in is a withdrawal, or is refused for its contents."""
    client, bodies = getattr(school, site).client(user), {"reviews": withdrawal(school), "search": {"words": FIRST}}
    assert len(school.fab.routes) >= 15
    for method, route in school.fab.routes:
        path = "/cefrflow" + route.format(dag_id=NAME, run_id=quote(night), view="mine")
        response = client.request(method, path, json=bodies.get(route.rpartition("/")[2], {}), headers=OWN_PAGE)
        needs = {"review": "edit", "backfill": "run", "training": "training", "": "read"}
        allowed = next(right for word, right in needs.items() if word in route) in rights
        if user is None:
            assert response.status_code == 401, route
        else:
            usual = 200 if method == "GET" else 204
            expected = LET_IN.get((method, route.removeprefix("/pipelines/{dag_id}")), usual)
            assert response.status_code == (expected if allowed or route == "/" else 403), route
        if method == "GET" and "training" not in route:
            assert (NAME in response.text) == allowed, route
        if "review" not in route or not allowed:
            assert [text for text in FIRST_TEXTS if text in response.text] == [], route
        elif (method, route[-6:]) == ("POST", "search"):
            assert FIRST in response.text


def test_a_teacher_gets_a_login_at_once_sees_no_connection_and_loses_it_at_once(school):
    said = school.project.command("users", "add", "maja.lind")
    school.simple.passwords["maja.lind"] = said.split()[-1]
    teachers = school.simple.client("maja.lind"), school.fab.client("maja")
    for teacher in teachers:
        paths = f"/cefrflow/pipelines/{NAME}/review", "/api/v2/plugins", "/api/v2/connections", "/api/v2/variables"
        assert [teacher.get(path).status_code for path in paths] == [200, 200, 403, 403]
    school.project.command("users", "remove", "maja.lind")
    for path in (f"/cefrflow/pipelines/{NAME}/review", "/api/v2/dags"):
        assert teachers[0].get(path).status_code in (401, 403)
    with pytest.raises(httpx2.HTTPStatusError, match="401"):
        school.simple.token("maja.lind")


def test_every_part_of_airflow_is_healthy(school):
    health = school.simple.client().get("/api/v2/monitor/health").json()
    assert {part["status"] for part in health.values()} == {"healthy"}


def test_under_fab_a_backfill_is_started_once_and_cancelled(school):
    """That Airflow has no scheduler, so the run stays queued."""
    script = httpx2.Client(
        base_url=school.fab.url, headers={"Authorization": f"Bearer {school.fab.token('duty')}"}, trust_env=False
    )
    (run_id,) = {script.post(BACKFILL, json=DAYS).raise_for_status().json()["run_id"] for _ in range(2)}
    assert "Backfill of 1 Jan 2020 to 2 Jan 2020, pending texts only" in script.get(f"/cefrflow/pipelines/{NAME}").text
    assert [script.delete(f"{BACKFILL}/{quote(run_id)}").status_code for _ in range(2)] == [204, 409]
    assert "This backfill run was cancelled" in script.get(f"/cefrflow/pipelines/{NAME}/runs/{quote(run_id)}").text
    for wrong, said in [
        ({"last_day": "2019-12-31"}, "is after"),
        ({"first_day": "1/1/2020"}, "first_day"),
        ({"redo": 1}, "redo"),
    ]:
        answer = script.post(BACKFILL, json=DAYS | wrong)
        assert (answer.status_code, said in answer.json()["detail"]) == (422, True)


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
        (f"{NAME}/review?show=-1", 422, "show"),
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


def in_airflow(school, browser, path, **options):
    """The page, and our frame in it."""
    page = school.simple.page(browser, "admin", **{"viewport": {"width": 1400, "height": 1100}} | options)
    page.goto(path)
    return page, page.frame_locator("iframe")


def test_waiting_files_a_broken_one_and_the_report_s_own_backfills(school, night, browser, tmp_path):
    project, url, today = school.project, school.simple.url, school.project.pipeline.today
    rows = [("Vi ses i morgon.", today), ("Det snöar.", today), ("Jag har en katt.", today - timedelta(2)), ("", today)]
    project.write("late.csv", [{"text": text, "dag": day} for text, day in rows])
    broken = project.write("broken.csv", "Sara Berg,Hej på dig.\n")
    page = school.simple.page(browser, "admin", viewport={"width": 1400, "height": 1100}, color_scheme="dark")
    requests, faults, ours = [], [], page.frame_locator("iframe")
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.goto(url)
    page.locator("a[href$='/plugin/cefrflow']").click()
    expect(ours.locator(f"[data-pipeline={NAME}]")).to_contain_text("2 files waiting to be read")
    expect(ours.locator("html")).to_have_css("color-scheme", "dark")

    for step, outcome in [("ingest", {"result": project.ingest()}), ("gate", {"error": "Over gate.max_rejected."})]:
        Journal(project.pipeline).add(
            Entry(run_id="a night", step=step, started=(at := datetime.now(UTC)), ended=at, **outcome)
        )
    page.goto(f"{url}/dags/{NAME}/plugin/cefrflow-report")
    said = ["The last run failed", "1 file cannot be read", "3 texts pending"]
    expect(ours.locator(".verdict strong")).to_have_text(said)
    ours.locator("[data-run='manual failed'] a").click()
    expect(ours.locator("[data-section=broken]")).to_contain_text(re.compile("broken.csv.*Add a header.*Mend", re.S))
    ours.get_by_role("link", name="Report").click()
    broken.unlink()
    ours.get_by_role("button", name="Fill the pending days: 3 texts").dblclick()
    expect(ours.locator("[data-section=progress]")).to_contain_text(re.compile(r"[0-3] of 3 texts done"))
    expect(ours.locator("[data-run='backfill success']")).to_contain_text(f"{today.year}, pending texts only")
    expect(ours.locator(f"[data-day='{today}']")).to_have_attribute(
        "title", re.compile("3 in, 2 done, 0 pending, 1 rej")
    )
    expect(ours.locator("[data-section=rejects]")).to_contain_text("late.csv, row 5")
    expect(ours.locator(".verdict")).to_have_text([re.compile("The last run went well")])
    repo = school.hub.dataset(REPO)
    assert [row["day"] for row in read_dataset(repo.save(tmp_path / "copy"))].count(today) == 2

    (run,) = school.api.get(f"/dags/{NAME}/dagRuns", run_id_pattern="backfill")["dag_runs"]
    page.goto(f"{url}/dags/{NAME}/runs/{run['dag_run_id']}/tasks/publish/details")
    commit = f"{school.hub.url}/datasets/{REPO}/commit/{repo.sha}"
    expect(page.get_by_role("link", name="Hub commit")).to_have_attribute("href", commit)
    page.get_by_role("link", name="Run report").click()
    expect(ours.locator(".verdict")).to_contain_text("This backfill run went well")
    expect(ours.locator("[data-step=annotate]")).to_contain_text("3 texts")
    expect(ours.locator("[data-step=publish]")).to_contain_text(repo.sha[:12])
    assert faults == []
    assert [request for request in requests if not request.startswith((url, "data:", "blob:"))] == []
    page.close()


def test_days_are_picked_on_a_phone_and_their_backfill_is_cancelled(school, night, browser):
    phone, today = {"viewport": {"width": 375, "height": 700}, "has_touch": True}, school.project.pipeline.today
    page = school.simple.page(browser, "admin", **phone)
    page.goto(f"/cefrflow/pipelines/{NAME}")
    box = page.locator(f"[data-day='{today}']").bounding_box()
    assert min(box["width"], box["height"]) >= 36
    assert 0 <= box["x"] <= 375 - box["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    for day in ("2026-01-02", "2026-01-01"):
        page.locator(f"[data-day='{day}']").tap()
    page.get_by_role("button", name="Redo these days: 20 texts").tap()
    expect(page.locator("[data-section=progress]")).to_contain_text("Backfill of 1 Jan 2026 to 2 Jan 2026, recomputing")
    expect(page.locator("[data-section=progress]")).to_contain_text(re.compile("Reading the sources|0 of 20"))
    expect(page.locator(".picked")).to_have_count(2)
    page.get_by_role("button", name="Cancel").tap()
    expect(page.locator("[data-run='backfill cancelled']")).to_be_visible()
    expect(page.locator("[data-section=progress], .verdict.bad")).to_have_count(0)
    (run,) = school.api.get(f"/dags/{NAME}/dagRuns", run_id_pattern="backfill", state="failed")["dag_runs"]
    assert school.api.tasks(run)["publish"]["state"] == "skipped"
    page.close()


def test_airflow_s_own_form_does_the_days_that_it_was_given(school, night, browser):
    """Yesterday is the hardest day, since Airflow would have made the same interval up."""
    yesterday = school.project.pipeline.today - timedelta(1)
    ends = {
        f"data_interval_{end}": f"{yesterday + timedelta(later)}T00:00:00+14:00"
        for later, end in enumerate(("start", "end"))
    }
    now = f"{school.project.pipeline.today}T00:00:01+14:00"
    single = school.api.post(f"/dags/{NAME}/dagRuns", logical_date=now, conf={"recompute": True}, **ends)
    page, ours = in_airflow(school, browser, f"/dags/{NAME}/plugin/cefrflow-report", timezone_id="Pacific/Kiritimati")
    submit_backfill(page, DAY)
    ours.get_by_role("link", name="Report").click()
    expect(ours.locator("[data-run='backfill success']", has_text="1 Mar 2026, pending texts only")).to_be_visible()
    page.goto(f"/dags/{NAME}/runs/{single['dag_run_id']}/plugin/cefrflow-run")
    expect(ours.locator("[data-section=scope]")).to_have_text(f"{yesterday.day} {yesterday:%b %Y}, recomputing")
    expect(ours.locator(".verdict")).to_contain_text("went well")
    page.close()


def test_training_on_a_pipeline_that_splits_is_scored_beside_its_model(school, night, browser):
    form = {"kind": "features", "base": "none", "pipeline": NAME, "name": "mine"}
    run = school.api.post("/dags/cefrflow.train/dagRuns", logical_date=None, conf=form)
    page, ours = in_airflow(school, browser, f"/dags/cefrflow.train/runs/{run['dag_run_id']}")
    page.get_by_role("link", name="Report").click()
    expect(ours.locator(".verdict")).to_contain_text("A features model was trained on 20 texts")
    expect(ours.locator("[data-score=qwk] b")).to_have_count(3)
    expect(ours.locator("svg")).to_have_count(4)
    expect(ours.locator("[data-section=switch]")).to_contain_text(
        "annotator: {kind: features, model: ./models/mine, split: sentences}"
    )
    page.close()
