// Draws a timeline between two times as stacked steps, with its peak, failures and gaps.

const MARGIN = { left: 72, right: 28, top: 26, bottom: 26 };

function seriesColour(timeline, index) {
  const group = timeline.groups[index];
  if (timeline.by === "role") return roleColour(group.name);
  return `var(--series-${group.other ? "other" : index % 8})`;
}

// The index of the last point at or before the time, or 0.
function pointAt(points, seconds) {
  let [low, high] = [0, points.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (points[middle][0] <= seconds) low = middle;
    else high = middle - 1;
  }
  return low;
}

// How long a group holds anything, divided by how many times its own height it rises and falls.
function steadiness(points, column) {
  let [heldSeconds, travelled, most] = [0, 1, 0];
  points.slice(1).forEach((after, i) => {
    const before = points[i];
    if (before[column] > 0) heldSeconds += after[0] - before[0];
    travelled += Math.abs(after[column] - before[column]);
    most = Math.max(most, before[column]);
  });
  return (heldSeconds * most) / Math.max(travelled, 2 * most);
}

// The groups' indexes from the bottom up. As in `plot`, the steadiest give the others a level floor.
function stackingOrder({ groups, points }) {
  const scores = groups.map((group, i) => (group.other ? -1 : steadiness(points, 2 + i)));
  return [...groups.keys()].sort((a, b) => scores[b] - scores[a]);
}

class Chart {
  constructor(timeline, from, to, width, height) {
    Object.assign(this, { timeline, from, to });
    this.right = Math.max(width - MARGIN.right, MARGIN.left + 1);
    this.bottom = height - MARGIN.bottom;
    this.points = timeline.points.slice(
      pointAt(timeline.points, from - 1e-10),
      pointAt(timeline.points, to) + 1,
    );
    const peakBytes = this.covers(this.elapsed(timeline.peak.time)) ? timeline.peak.bytes : 0;
    this.highest =
      1.06 * this.points.reduce((most, point) => Math.max(most, point[1]), Math.max(peakBytes, 1));
  }

  // Unix times are only good to a microsecond, so one just outside the ends is moved onto them.
  elapsed(unixSeconds) {
    const { points, start_time } = this.timeline;
    const seconds = between(start_time, unixSeconds) ?? NaN;
    const inside = Math.min(Math.max(seconds, points[0][0]), points.at(-1)[0]);
    return Math.abs(inside - seconds) < 1e-3 ? inside : seconds;
  }

  covers(seconds) {
    return seconds >= this.from && seconds <= this.to;
  }

  x(seconds) {
    const share = Math.min(Math.max((seconds - this.from) / (this.to - this.from), 0), 1);
    return Math.round(10 * (MARGIN.left + share * (this.right - MARGIN.left))) / 10;
  }

  y(bytes) {
    return (
      Math.round(10 * (this.bottom - (bytes / this.highest) * (this.bottom - MARGIN.top))) / 10
    );
  }

  secondsAt(x) {
    const share = Math.min(Math.max((x - MARGIN.left) / (this.right - MARGIN.left), 0), 1);
    return this.from + share * (this.to - this.from);
  }

  steps(heights) {
    const moves = this.points.map((point, i) => `H${this.x(point[0])}V${this.y(heights[i])}`);
    return `M${MARGIN.left} ${this.bottom}${moves.join("")}H${this.right}`;
  }

  // Each layer reaches down to the axis, and the lower ones are painted over it.
  layers() {
    const heights = this.points.map(() => 0);
    const paths = stackingOrder(this.timeline).map((index) => {
      this.points.forEach((point, i) => (heights[i] += point[2 + index]));
      const style = { fill: seriesColour(this.timeline, index) };
      return svg("path", { class: "layer", d: `${this.steps(heights)}V${this.bottom}Z`, style });
    });
    // The outline keeps a spike that is narrower than a pixel in sight.
    return [
      paths.reverse(),
      svg("path", { class: "total", d: this.steps(this.points.map((point) => point[1])) }),
    ];
  }

  axes() {
    const maxTicks = Math.max(2, Math.floor((this.right - MARGIN.left) / 100));
    return [
      byteTicks(this.highest).map(([bytes, text]) => [
        svg("path", { class: "grid", d: `M${MARGIN.left} ${this.y(bytes)}H${this.right}` }),
        svg("text", { x: MARGIN.left - 8, y: this.y(bytes) + 4, "text-anchor": "end" }, text),
      ]),
      timeTicks(this.from, this.to, maxTicks).map(([seconds, text]) => [
        svg("path", { class: "grid", d: `M${this.x(seconds)} ${this.bottom}v5` }),
        svg("text", { x: this.x(seconds), y: this.bottom + 19, "text-anchor": "middle" }, text),
      ]),
    ];
  }

  label(x, y, text) {
    const isLeft = x < (MARGIN.left + this.right) / 2;
    return svg(
      "text",
      { class: "mark-text", x: x + (isLeft ? 8 : -8), y, "text-anchor": isLeft ? "start" : "end" },
      text,
    );
  }

  gaps() {
    const spans = this.timeline.gaps.map((gap) => gap.map((time) => this.elapsed(time)));
    return spans
      .filter(([from, to]) => from <= this.to && to >= this.from)
      .map(([from, to]) => {
        const [x, width] = [this.x(from), Math.max(this.x(to) - this.x(from), 2)];
        return [
          svg(
            "rect",
            { class: "gap", x, width, y: MARGIN.top, height: this.bottom - MARGIN.top },
            svg("title", {}, "A gap: records were lost here"),
          ),
          width > 30 &&
            svg("text", { x: x + width / 2, y: this.bottom - 8, "text-anchor": "middle" }, "gap"),
        ];
      });
  }

  failures() {
    const shown = this.timeline.ooms.filter((oom) => this.covers(this.elapsed(oom.time)));
    return shown.map((oom, i) => {
      const x = this.x(this.elapsed(oom.time));
      const wanted = oom.requested_bytes ? size(oom.requested_bytes) : "a context";
      const text = `out of memory: ${wanted}`;
      return svg(
        "g",
        { class: "oom" },
        svg("title", {}, text),
        svg("line", { x1: x, x2: x, y1: 10, y2: this.bottom }),
        svg("path", { d: `M${x - 5} 4h10l-5 9z` }),
        i === 0 && this.label(x, 13, shown.length > 1 ? `out of memory (${shown.length})` : text),
      );
    });
  }

  peak() {
    const { bytes, time, exact } = this.timeline.peak;
    if (!bytes || !this.covers(this.elapsed(time))) return null;
    const [x, y] = [this.x(this.elapsed(time)), this.y(bytes)];
    return svg(
      "g",
      { class: "peak" },
      svg("circle", { cx: x, cy: y, r: 4 }),
      this.label(x, y - 6, `peak ${size(bytes, exact)}`),
    );
  }

  draw() {
    // A failure lies behind the layers, as a spike often comes with one.
    return [this.axes(), this.failures(), this.layers(), this.gaps(), this.peak()];
  }
}
