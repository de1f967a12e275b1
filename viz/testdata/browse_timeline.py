"""Uses the pages of TestTimelineInABrowser as a reader would. Arguments: Chromium, and their folder."""

import re
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

CHROMIUM, FOLDER = sys.argv[1], Path(sys.argv[2])
FLAGS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
]
# The canvas's margins, and the middles of its first two lanes.
LEFT, RIGHT, LOAD, ARRAY = 112, 104, 35, 62
TOTAL = 10**12 + 400


def visit(browser, name, **options):
    page, faults = browser.new_page(offline=True, **options), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda note: note.type == "error" and faults.append(note.text))
    page.on("dialog", lambda dialog: (faults.append("a dialog"), dialog.dismiss()))
    page.goto((FOLDER / name).as_uri())
    return page, faults


def shown(page):
    figures = re.findall(r"[\d,]+", page.locator("output").inner_text())
    return [int(figure.replace(",", "")) for figure in figures]


def point_at(page, share, y):
    box = page.locator("canvas").bounding_box()
    x = round(LEFT + share * (box["width"] - LEFT - RIGHT))
    page.mouse.move(box["x"] + x, box["y"] + y)
    return x


def zoom_pan_and_hover(page):
    tip = page.get_by_role("tooltip")
    expect(page.locator("canvas")).to_be_visible()
    assert shown(page) == [0, TOTAL] and page.locator("img").count() == 0
    point_at(page, 0.25, ARRAY)
    expect(tip).to_contain_text("<script>alert(1)</script>\n=1+1")
    expect(tip).to_contain_text("array: 70.0% busy and 30.0% stalled")

    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(page.locator("output")).not_to_contain_text("Cycles 0 ")
    start, end = shown(page)
    assert abs(start / TOTAL - 0.125) < 0.002 and abs(end / TOTAL - 0.625) < 0.002

    page.mouse.down()
    point_at(page, 0.05, ARRAY)
    page.mouse.up()
    assert abs((shown(page)[0] - start) / TOTAL - 0.1) < 0.002

    page.keyboard.type("+" * 27)
    start, end = shown(page)
    assert 3700 < end - start < 3750
    iteration = start - (start - 400) % 1000 + 1000
    for offset, y, words, coloured in [
        (150, LOAD, "<b>load: busy for 300 cycles (750 ns)", True),
        (650, LOAD, "<b>load: idle", False),
        (
            150,
            ARRAY,
            f"waits for <b>load for 300 cycles (750 ns), from cycle {iteration:,}",
            False,
        ),
        (
            650,
            ARRAY,
            f"busy for 700 cycles (1.75 µs), from cycle {iteration + 300:,}",
            True,
        ),
    ]:
        x = point_at(page, (iteration + offset - start) / (end - start), y)
        expect(tip).to_contain_text(words)
        pixel = page.locator("canvas").evaluate(
            "(c, [x, y]) => [...c.getContext('2d').getImageData(x, y, 1, 1).data]",
            [x, y],
        )
        assert (pixel == [0x00, 0x72, 0xB2, 0xFF]) == coloured, (words, pixel)

    page.locator("canvas").dblclick()
    assert shown(page) == [400, TOTAL]
    page.get_by_role("button", name="Reset").click()
    assert shown(page) == [0, TOTAL]
    assert page.locator("script").count() == 1 and page.locator("b").count() == 0


with sync_playwright() as playwright:
    expect.set_options(timeout=60_000)
    browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)

    page, faults = visit(browser, "long-exported.html")
    zoom_pan_and_hover(page)
    assert not faults, faults

    page, faults = visit(browser, "erratic-saved.html")
    expect(page.get_by_text("averaged over steps of")).to_be_visible()
    point_at(page, 0.5, LOAD)
    expect(page.get_by_role("tooltip")).to_contain_text(re.compile(r"[45]\d\.\d% busy"))
    assert not faults, faults

    page, _ = visit(browser, "long-exported.html", java_script_enabled=False)
    assert page.locator("img").bounding_box()["height"] > 200
    assert page.locator("canvas").count() == 0
