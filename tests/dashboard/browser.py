"""A browser's tab on the dashboard. Tests get one from the fixture `tab`."""

from playwright.sync_api import expect

from tests.dashboard.host import COOKIE

PATIENCE_MS = 45_000  # a busy machine takes long over the first load of Plotly
DESK, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 760}


class DashboardTab:
    """It notes each script error, dialog and request to another host in `problems`, which must stay empty."""

    def __init__(self, page, address):
        self.page, self.address, self.problems = page, address, []
        self.view = page.main_frame  # the frame that holds the dashboard
        own = (address, "data:", "blob:")
        page.on("console", self._note_error)
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("dialog", lambda dialog: (self.problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(own) or self.problems.append(request.url))

    def _note_error(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):  # a test may want a 403
            self.problems.append(message.text)

    def sign_in(self, user):
        """As one of `host.USERS`."""
        self.page.context.add_cookies([{"name": COOKIE, "value": user, "url": self.address}])

    def sign_out(self):
        self.page.context.clear_cookies()

    def open(self, path="", *, framed=False):
        """Go to a page, such as `evals?x=tokens`, by itself or in a frame like Airflow's. Returns its frame."""
        self.page.goto(f"{self.address}{'/plugin/traintender' if framed else ''}/traintender/{path}")
        self.view = self.page.frames[-1]
        return self.view

    def reload(self):
        self.page.reload()
        self.view = self.page.frames[-1]
        return self.view

    def refresh(self):
        """Have the page refresh itself now, and wait until it has."""
        self.view.evaluate(
            """() => new Promise((resolve, reject) => {
                document.addEventListener("traintender:refreshed", () => resolve(), { once: true });
                const corner = document.getElementById("freshness");
                traintender.refresh().then(() => setTimeout(reject, 15000, corner.textContent));
            })"""
        )

    def chart(self, title=None):
        """The box of the first chart, or of the one with this title, once it is drawn."""
        figures = self.view.locator("figure")
        if title:
            figures = figures.filter(has=self.view.locator("figcaption").get_by_text(title, exact=True))
        box = figures.locator("[data-plot]").first
        box.scroll_into_view_if_needed()
        expect(box.locator(".main-svg").first).to_be_attached()
        return box

    def zoom(self, chart):
        """Drag over the middle of a chart. Returns the range of x that it then shows."""
        area = chart.locator(".nsewdrag").first.bounding_box()
        self.page.mouse.move(area["x"] + 0.3 * area["width"], area["y"] + 0.2 * area["height"])
        self.page.mouse.down()
        self.page.mouse.move(area["x"] + 0.7 * area["width"], area["y"] + 0.8 * area["height"], steps=2)
        self.page.mouse.up()
        self.view.wait_for_function("box => !box._fullLayout.xaxis.autorange", arg=chart.element_handle())
        return x_range(chart)


def x_range(chart):
    return chart.evaluate("box => box._fullLayout.xaxis.range")


def series(chart):
    """The traces of a chart's legend as they are drawn, by name."""
    traces = chart.evaluate(
        """box => box._fullData.filter((trace) => trace.showlegend).map((trace) => ({
            name: trace.name, visible: trace.visible === true, colour: trace.line?.color, y: [...(trace.y ?? [])],
        }))"""
    )
    return {trace.pop("name"): trace for trace in traces}
