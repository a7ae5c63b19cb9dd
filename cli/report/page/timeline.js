// A chart that zooms, with a legend that reads out the point under the cursor.

const NARROWEST_SECONDS = 1e-6;
const LEAST_DRAG_PIXELS = 4;

class TimelineView {
  constructor(timeline) {
    this.picture = svg("svg", { "aria-hidden": "true" });
    this.cursor = svg("path", { class: "cursor" });
    this.selection = svg("path", { class: "selection" });
    this.range = html("span", { class: "range faint", "aria-live": "polite" });
    this.legend = html("div", { class: "legend" });
    this.area = html(
      "div",
      {
        class: "chart",
        tabindex: 0,
        role: "application",
        "aria-label": "Memory over time. Plus and minus zoom, arrows pan, comma and dot step.",
        on: {
          pointerdown: (event) => this.startDrag(event),
          pointermove: (event) => this.hover(event),
          pointerup: (event) => this.endDrag(event),
          pointercancel: () => this.cancelDrag(),
          pointerleave: () => this.point(null),
          dblclick: () => this.reset(),
          keydown: (event) => this.press(event),
        },
      },
      this.picture,
    );
    this.buttons = html(
      "div",
      { class: "choices" },
      this.range,
      button("Zoom in", () => this.zoom(0.5)),
      button("Zoom out", () => this.zoom(2)),
      button("Reset", () => this.reset()),
    );

    this.timeline = timeline;
    [this.from, this.to] = this.ends();
    new ResizeObserver(() => this.draw()).observe(this.area);
  }

  ends() {
    const { points } = this.timeline;
    return [points[0][0], Math.max(points.at(-1)[0], points[0][0] + NARROWEST_SECONDS)];
  }

  // Another grouping of the same memory. The zoom stays.
  show(timeline) {
    const wasWhole = this.to - this.from >= this.ends()[1] - this.ends()[0];
    this.timeline = timeline;
    if (wasWhole) this.reset();
    else this.look(this.from, this.to - this.from);
  }

  look(from, span) {
    const [first, last] = this.ends();
    span = Math.min(Math.max(span, NARROWEST_SECONDS), last - first);
    this.from = Math.max(Math.min(from, last - span), first);
    this.to = from + span >= last || span === last - first ? last : this.from + span;
    this.draw();
  }

  reset() {
    this.look(0, Infinity);
  }

  // About the cursor, else the peak if it is in sight, else the middle.
  zoom(factor) {
    const peak = this.chart.elapsed(this.timeline.peak.time);
    const pivot = [this.cursorSeconds ?? NaN, peak, (this.from + this.to) / 2].find((time) =>
      this.chart.covers(time),
    );
    const span = (this.to - this.from) * factor;
    this.look(pivot - span / 2, span);
  }

  step(direction) {
    const { points } = this.timeline;
    const index = Math.min(Math.max(this.index + direction, 0), points.length - 1);
    const span = this.to - this.from;
    if (!this.chart.covers(points[index][0])) this.look(points[index][0] - span / 2, span);
    this.point(index, points[index][0]);
  }

  press(event) {
    const span = this.to - this.from;
    const action = {
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: () => this.reset(),
      Escape: () => this.reset(),
      ArrowLeft: () => this.look(this.from - span / 4, span),
      ArrowRight: () => this.look(this.from + span / 4, span),
      ",": () => this.step(-1),
      ".": () => this.step(1),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  xOf(event) {
    return event.clientX - this.area.getBoundingClientRect().left;
  }

  startDrag(event) {
    if (event.button !== 0) return;
    this.dragX = this.xOf(event);
    this.area.setPointerCapture(event.pointerId);
  }

  cancelDrag() {
    this.dragX = null;
    this.selection.removeAttribute("d");
  }

  endDrag(event) {
    const xs = [this.dragX ?? this.xOf(event), this.xOf(event)].sort((a, b) => a - b);
    const [from, to] = xs.map((x) => this.chart.secondsAt(x));
    this.cancelDrag();
    if (xs[1] - xs[0] >= LEAST_DRAG_PIXELS && to > from) this.look(from, to - from);
  }

  // Of the points under the pointer's pixel it reads the highest, so that a spike can be hit.
  hover(event) {
    const { chart, timeline } = this;
    const x = this.xOf(event);
    const [first, last] = [x - 1, x + 1].map((edge) =>
      pointAt(timeline.points, chart.secondsAt(edge)),
    );
    let best = first;
    for (let i = first; i <= last; i++)
      if (timeline.points[i][1] > timeline.points[best][1]) best = i;
    this.point(
      best,
      first === last
        ? chart.secondsAt(x)
        : Math.max(timeline.points[best][0], chart.secondsAt(x - 1)),
    );
    if (this.dragX != null)
      this.selection.setAttribute(
        "d",
        `M${this.dragX} ${MARGIN.top}H${x}V${chart.bottom}H${this.dragX}Z`,
      );
  }

  timeText(seconds) {
    return elapsedText(seconds, (this.to - this.from) / 1000, this.to);
  }

  // With no index, the legend reads the highest point.
  point(index, seconds) {
    const { points, groups, peak, gaps, complete, exact_sum } = this.timeline;
    this.cursorSeconds = seconds;
    this.index =
      index ?? points.reduce((best, point, i) => (point[1] > points[best][1] ? i : best), 0);
    this.cursor.setAttribute(
      "d",
      index == null ? "" : `M${this.chart.x(seconds)} ${MARGIN.top}V${this.chart.bottom}`,
    );

    const point = points[this.index];
    const isLost = gaps.some(
      ([from, to]) => seconds > this.chart.elapsed(from) && seconds < this.chart.elapsed(to),
    );
    const isExact = index == null ? peak.exact : complete && exact_sum;
    const isPeak = index == null && point[1] === peak.bytes;
    const rows = groups.map((group, i) => ({
      ...group,
      colour: seriesColour(this.timeline, i),
      bytes: point[2 + i],
    }));
    replace(
      this.legend,
      table(
        [
          { title: `By ${this.timeline.by}`, style: "wide", cell: legendName },
          figureColumn(
            isPeak ? "At the peak" : `At ${this.timeText(seconds ?? point[0])}`,
            (row) => (isLost ? null : row.bytes),
            (bytes) => size(bytes, isExact),
          ),
          figureColumn(
            "Own maximum",
            (row) => row.max_bytes,
            (bytes, row) => size(bytes, row.exact),
          ),
        ],
        rows,
        { total: { name: "total", bytes: point[1], max_bytes: peak.bytes, exact: peak.exact } },
      ),
    );
  }

  draw() {
    if (!this.area.isConnected) return; // Leaving the page counts as a resize.
    this.chart = new Chart(
      this.timeline,
      this.from,
      this.to,
      this.area.clientWidth,
      this.area.clientHeight,
    );
    replace(this.picture, this.chart.draw(), this.selection, this.cursor);
    this.range.textContent = `${this.timeText(this.from)} to ${this.timeText(this.to)}`;
    this.point(null);
  }
}

function legendName(row) {
  return [
    row.colour && html("span", { class: "swatch", style: { background: row.colour } }),
    row.name,
    row.other && html("span", { class: "faint" }, ` (${count(row.n_groups)} more)`),
  ];
}

function timelineNotes(timeline) {
  return [
    doubts(timeline),
    !timeline.exact_sum &&
      warn(
        "This adds up histories that are thinned, have gaps, follow different hosts' clocks ",
        "or were suspended, so the total at a point is an estimate.",
      ),
    timeline.n_hidden > 0 &&
      warn(`Not in the sum: ${plural(timeline.n_hidden, "process", "processes")} of other users.`),
    timeline.n_untraced > 0 &&
      warn(
        `Not in the sum: ${plural(timeline.n_untraced, "untraced process", "untraced processes")}.`,
      ),
    cachingNote(timeline),
  ];
}

// The timelines are groupings of the same memory.
function drawTimelines(timelines) {
  return unlessRefused(timelines[0], (first) => {
    if (!first.points.length || !first.peak.bytes)
      return [say("", `No ${first.space} memory was allocated.`), doubts(first)];
    const view = new TimelineView(first);
    const names = timelines.map((timeline) => timeline.by);
    const describe = ({ sampled, sampled_from, space }) =>
      (sampled ? `What each look into ${sampled_from} found` : `Allocated ${space} memory`) +
      ", by time since the start. ";
    const caption = html("span", {}, describe(first));
    const choose = (i) => {
      view.show(timelines[i]);
      replace(caption, describe(timelines[i]));
    };
    return [
      html(
        "div",
        { class: "controls" },
        names.length > 1 ? choices("Group by", names, choose) : html("span"),
        view.buttons,
      ),
      view.area,
      say(
        "faint",
        caption,
        "Drag to zoom; double-click to reset.",
        first.thinned && " Not every moment is drawn, but the highest of each slice of time is.",
      ),
      view.legend,
      timelineNotes(first),
    ];
  });
}
