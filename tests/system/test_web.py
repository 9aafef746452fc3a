"""The web page in a real browser. The tests share one cluster, and each spoils only its own nodes.

With ROLLCALL_SCREENSHOTS=DIR, they leave pictures of what they saw there.
"""
import os
import re
import tempfile
from pathlib import Path
from typing import Iterator

import pytest
from selenium.webdriver import Keys

from batch import Batch, launch
from browser import Browser, open_browser
from harness import OTHER_USER, SLOW_HEARTBEAT, USER, Cluster, Stage, wait_for
from test_suspects import ROUNDS

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;"


@pytest.fixture(scope="module")
def shared(stage: Stage) -> Iterator[Browser]:
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        cluster = stage.boot(drain_limit="100%", drain_rate="100%", heartbeat=SLOW_HEARTBEAT)
        with open_browser(cluster, Path(folder)) as page:
            yield page


@pytest.fixture
def page(shared: Browser) -> Iterator[Browser]:
    yield shared
    assert shared.complaints() == []
    assert shared.each("main img, main script") == []


def keep_picture(page: Browser, name: str) -> None:
    if folder := os.environ.get("ROLLCALL_SCREENSHOTS"):
        page.driver.save_screenshot(f"{folder}/{name}.png")


def fetch(cluster: Cluster, target: str, *options: str) -> tuple[int, str]:
    answer = cluster.run("curl", "-sk", "--noproxy", "*", "--path-as-is", "--write-out",
                         "%{http_code}", *options, f"https://head:7411{target}").ok().out
    return int(answer[-3:]), answer[:-3]


def test_the_page_shows_nothing_without_a_link_or_after_its_time(page: Browser) -> None:
    page.driver.get("https://head:7411/")
    page.see("rollcall web")
    page.open("--for", "1s")
    assert "pass" not in page.driver.current_url
    page.see("This link has expired")
    assert page.each(".tile") == [] and page.run("return localStorage.length") == 0


def test_a_link_only_reads_and_the_files_are_all_that_is_open(page: Browser) -> None:
    cluster = page.cluster
    link = cluster.run("rollcall", "web", "m2").ok().out
    bearer = "--oauth2-bearer", re.fullmatch(r"https://head:7411/#pass=(\S+)&at=m2\n", link)[1]
    assert fetch(cluster, "/v1/map", *bearer)[0] == 200
    assert fetch(cluster, "/v1/pass", *bearer, "--data", '{"for": 60000}')[0] == 403
    assert fetch(cluster, "/v1/drain", *bearer, "--data", '{"nodes": "n1"}')[0] == 403
    assert fetch(cluster, "/v1/node?name=n1&check=1", *bearer)[0] == 403
    assert fetch(cluster, "/v1/readings?name=n99", *bearer)[0] == 400
    for route in ("map", "jobs", "caller", "readings?name=n1"):
        assert fetch(cluster, f"/v1/{route}")[0] == 401
    for target in ("/web/", "/web/../web.c", "/web/main.js/"):
        assert fetch(cluster, target)[0] == 404
    for wrong in (["--for", "13h"], ["--for", "soon"], ["--for", "0s"], ["12x"], ["n[1-"]):
        assert cluster.rollcall("web", *wrong).status == 2


def test_the_keyboard_reaches_a_node_and_a_module(page: Browser) -> None:
    page.open()
    page.see("8 nodes in 2 modules")
    for _ in range(14):
        page.press(Keys.TAB)
        if page.focused().startswith("m1"):
            break
    page.press(Keys.ARROW_DOWN, Keys.HOME, Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    assert page.focused() == "n2: healthy, serving" == page.each("#tip")[0]
    page.press(Keys.ENTER)
    page.see("n2", "h1")
    page.press("/", "m2", Keys.ENTER)
    page.see("4 nodes in 1 module")
    page.press("/", "n99", Keys.ENTER)
    page.see("There is no node or module named n99.")


def test_a_job_is_shown_to_its_owner_and_its_hostile_text_stays_text(page: Browser) -> None:
    cluster = page.cluster
    program = cluster.folder / HOSTILE
    program.write_text("#!/no/<script>alert(2)</script>\u202e\n")
    program.chmod(0o755)
    assert cluster.srun("-N2", "--job-name", HOSTILE, program).shown == ["launch.bad-interpreter"]
    job = cluster.why()["job"]
    page.open(user=USER)
    page.click("Jobs")
    page.see("<img src=x onerror=alert(1)>")
    keep_picture(page, "jobs")
    page.click(job)
    page.see("/no/<script>alert(2)</script>", ".finding")
    page.see(HOSTILE, ".steps")
    assert "\u202e" not in page.each("main")[0]
    keep_picture(page, "failed-job")

    page.open(job, user=OTHER_USER)
    page.see(f"Only its owner, {USER}, and admins may ask about job {job}.")
    page.click("Jobs")
    page.see("No jobs.")


@pytest.mark.thorough
def test_a_hung_job_shows_its_ranks_and_its_stacks_only_when_asked(page: Browser) -> None:
    job = Batch(page.cluster, launch("openmpi", "srun", "shapes", "mismatch"))
    try:
        job.expect("[hang.deadlock]")
        page.open(job.id, user=USER)
        page.see("hang.deadlock", ".finding")
        wait_for(lambda: page.each(".ranks .culprit", "ariaLabel"),
                 ["rank 2: stuck in a collective; named in a finding"])
        assert page.each(".ranks .rank") == list("CCCC")
        assert not [url for url in page.requests() if "/v1/stacks" in url]
        page.click("Read stacks")
        page.see("3 ranks: 0-1,3", ".branch .branch > summary")
        page.see("MPI_Barrier", ".branch .branch")
        keep_picture(page, "hung-job")
        page.click("Read binding")
        page.see("GPUs", "thead")
    finally:
        job.cancel()


@pytest.mark.thorough
def test_a_suspect_is_shown_with_its_evidence(page: Browser) -> None:
    for user in (USER, OTHER_USER):
        page.cluster.run("sh", "-c", ROUNDS, user=user).ok()
    wait_for(lambda: "node.suspect" in page.cluster.rollcall("suspects").codes)
    page.open()
    page.click("Suspects")
    page.see("node.suspect", ".finding")
    assert page.each(".finding .tags a") == ["n3"] and page.each(".finding dd a")
    keep_picture(page, "suspects")
    page.click("Jobs")
    page.see("nothing found")
    page.click("Only jobs with problems")
    wait_for(lambda: set(page.each("td .badge")), {"problem"})
    assert {USER, OTHER_USER} <= set(page.each("td"))


@pytest.mark.thorough
def test_an_array_is_summarized_and_a_large_heat_map_reads_without_colour(page: Browser) -> None:
    job = page.cluster.run("sbatch", "--parsable", "--array=1-2", "--output=/dev/null",
                           "--wrap=exit $((SLURM_ARRAY_TASK_ID - 1))", user=USER).ok().out.strip()
    wait_for(lambda: list(page.cluster.steps(job).values()).count("failed"), 1)
    wait_for(lambda: len(page.cluster.steps(job)), 2)
    page.open(job, user=USER)
    page.see("The array has started 2 tasks; 1 had a failure or a warning: 2.", ".array")
    waiting = {"library": "MPI", "size": 100000, "ranks_per_cell": 256, "map": "7" * 389 + "0-"}
    cells = page.run("""return import("/web/waiting.js").then(({ waitingMap }) =>
        [...waitingMap(arguments[0]).querySelectorAll("[data-cell]")]
            .map((cell) => [cell.textContent, cell.ariaLabel]))""",
                     {"id": "1.0", "restart": 0, "performance": {"waiting": waiting}})
    assert cells[389:] == [["0", "ranks 99584-99839: the least waiting is 0-10%"],
                           ["-", "ranks 99840-99999: not sampled"]]


@pytest.mark.thorough
def test_a_slow_job_shows_each_ranks_waiting(page: Browser) -> None:
    job = Batch(page.cluster, "srun --mpi=pmix ./imbalance double never",
                env={"OMPI_MCA_mpi_yield_when_idle": "1"})
    try:
        job.expect("double has started")
        page.open(job.id, user=USER)
        page.see("Slowest: rank 2 on ", ".performance")
        page.see("Memory: peak of ", ".performance")
        digits = page.each(".heat-map .heat")
        assert len(digits) == 4 and digits[2] == min(digits) < max(digits), digits
        keep_picture(page, "slow-job")
    finally:
        job.cancel()


def test_a_fault_appears_by_itself_with_a_sign_and_leaves_the_focus_alone(page: Browser) -> None:
    cluster = page.cluster
    page.open()
    page.see("8 nodes")
    page.run("document.querySelector('[href$=n7]').focus()")
    cluster.fragment("n5", "n6")
    cluster.rollcall("drain", "n4", "--reason", HOSTILE).ok()
    wait_for(lambda: page.each(".tile.out span"), ["n4", "n5", "n6", "n7", "n8"])
    assert page.each(".tile.fail span") == ["n5", "n6"]
    assert page.sign(".tile.fail") != page.sign(".tile.ok")
    assert page.focused().startswith("n7: healthy, drained")
    page.see("n7: healthy, drained", "#tip")
    assert HOSTILE in page.each("[href$=n4]", "ariaLabel")[0]
    assert all(url.startswith("https://head:7411/") for url in page.requests())
    keep_picture(page, "map")

    page.click("History")
    page.see("History", "h1")
    page.see(HOSTILE, ".actions")
    # In one script, so that no refresh replaces the list meanwhile.
    page.run("document.querySelectorAll('.actions > li > * > * > summary')"
             ".forEach((summary) => summary.click())")
    page.see("96 MB", ".actions .finding")
    keep_picture(page, "history")


def test_the_report_and_a_nodes_past_show_its_drains_and_its_return(page: Browser) -> None:
    cluster = page.cluster
    cluster.starve("n2")
    wait_for(lambda: "n2" in cluster.drained())
    cluster.heal("n2")
    wait_for(lambda: ("return", "n2") in [(one["verb"], one["nodes"]) for one in cluster.history()
                                          if one["outcome"] == "done"])
    cluster.rollcall("drain", "n2", "--reason", HOSTILE).ok()
    cluster.rollcall("mute", "n3", "--for", "1h").ok()
    page.open(user=USER)
    page.click("Report")
    page.see(HOSTILE, "[data-key='Waiting for a person']")
    page.see("memory.low", "[data-key='Came back by itself']")
    page.see("n3", "[data-key^=Mutes]")
    page.see("memory.low", "[data-key='Node-hours lost']")
    keep_picture(page, "report")
    day = page.each("h1 + span time")
    page.run("document.querySelector('main [aria-pressed=true]').focus()")
    page.press(Keys.TAB, Keys.TAB, Keys.ENTER)
    wait_for(lambda: page.each("h1 + span time") < day)
    assert page.focused() == "7 days" and page.driver.current_url.endswith("#/report/7")

    page.open("n2", user=USER)
    page.see(f"drained by root: {HOSTILE}", ".past")
    assert page.each(".past .badge") == ["drain", "return", "drain"]
    assert page.each(".past p")[2:4] == ["healthy", "drained for memory.low"]
    keep_picture(page, "past")


def test_the_inventory_groups_the_nodes_by_the_chosen_fields(page: Browser) -> None:
    cluster = page.cluster
    for kernel in ("6.8.0-40", HOSTILE):
        cluster.write("n3", "/var/tmp/root/proc/sys/kernel/osrelease", kernel)
        cluster.rollcall("node", "--check", "n3")
        wait_for(lambda: cluster.rollcall("inventory")["groups"][-1]["values"]["kernel"], kernel)
    page.open(user=USER)
    page.click("Inventory")
    wait_for(lambda: page.each("td:first-child"), ["n[1-2,4-8]", "n3"])
    assert page.each("mark") == [HOSTILE]
    page.see("Kernel was 6.8.0-40", "td")
    keep_picture(page, "inventory")
    page.run("document.querySelector('main button').focus()")
    page.press(Keys.SPACE)
    wait_for(lambda: page.each("td:first-child"), ["n[1-8]"])
    assert page.focused() == "Kernel"

    # The page offers every field that the hub has.
    page.run("document.querySelectorAll('main [aria-pressed=false]').forEach((b) => b.click())")
    wait_for(lambda: len(page.each("th")), 3 + len(cluster.rollcall("inventory", "all")["fields"]))
    page.run("location.hash = '#/inventory/colour'")
    page.see("colour", ".refusal")


@pytest.mark.thorough
def test_readings_are_charted_and_outlast_a_restart_that_the_page_notices(page: Browser) -> None:
    cluster = page.cluster
    cluster.starve("n1")
    page.open("n1")
    page.see("Memory available\n100 MB", ".chart figcaption")
    keep_picture(page, "node")
    page.run("document.querySelector('.chart svg').focus()")
    page.press(Keys.HOME)
    page.see("15 GB", ".chart figcaption")

    cluster.kill("hub", "TERM")
    page.see("the hub does not answer", "#connection")
    cluster.restart("hub")
    page.open("n1")
    assert "Memory available, 100 MB to 15 GB" in wait_for(
        lambda: page.each(".chart svg", "ariaLabel"))


@pytest.mark.thorough
def test_ten_thousand_nodes_fit_one_screen_and_open_down_to_one(stage: Stage) -> None:
    cluster = stage.boot(slurm=[f"NodeName={names} NodeAddr=127.0.0.1 State=DOWN Reason=new"
                                for names in ("r[001-312]n[01-32]", "x[1-14]")],
                         nodes=2, module_pattern="^(r[0-9]+)n", slurm_poll="5s")
    with open_browser(cluster, cluster.folder) as page:
        page.open()
        page.see("10,000 nodes in 313 modules")
        assert len(page.each(".map .tile")) == 314
        assert page.run("return document.querySelector('.map').offsetHeight < innerHeight")
        keep_picture(page, "large")
        page.press("/", "r[001-040]", Keys.ENTER)
        wait_for(lambda: len(page.each(".dots i")), 40 * 32)
        keep_picture(page, "middling")
        page.run("document.querySelector('[href$=r017]').click()")
        page.click("r017n32down")
        page.see("The node has never reported.")
        assert page.complaints() == []
