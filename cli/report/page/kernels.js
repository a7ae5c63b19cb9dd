// Kernels and copies.

// A launch that came with no usable time counts, but adds to no time.
function timedCount(work) {
  return work.count - (work.n_bad_times ?? 0);
}

function totalNs(work) {
  return timedCount(work) > 0 ? work.total_ns : null;
}

function kernelTotals(answer) {
  const all = [...answer.kernels, ...(answer.rest ? [answer.rest] : [])];
  const timed = all.filter((kernel) => totalNs(kernel) != null);
  return {
    count: sum(all, "count"),
    ns: timed.length > 0 ? sum(timed, "total_ns") : null,
    nTimed: sum(all, "n_timed"),
    nUntimed: sum(all, "n_bad_times"),
  };
}

// Puts ~ in front of a figure that is known, if the answer's times are estimates.
function estimated(answer, format) {
  return (value) => {
    const text = format(value);
    return answer.estimated && text !== UNKNOWN ? `~${text}` : text;
  };
}

function untimedRemark(answer, totals) {
  if (answer.estimated)
    return say(
      "faint",
      `Times with ~ are estimates from ${plural(totals.nTimed, "timed launch", "timed launches")}.`,
      totals.nUntimed > 0 &&
        ` Times and shares leave out ${plural(totals.nUntimed, "launch", "launches")}` +
          " with no estimate.",
    );
  return (
    answer.kernels.some((kernel) => kernel.n_bad_times > 0) &&
    warn(
      (answer.counters
        ? "Launches are not timed while counters are read."
        : "Some launches came with no usable time.") + " They count, but add to no time.",
    )
  );
}

function shape(dimensions) {
  return dimensions ? dimensions.join("x").replace(/(x1)+$/, "") : UNKNOWN;
}

function kernelName(kernel) {
  if (!kernel.short) return kernel.name;
  return html(
    "details",
    {},
    html("summary", {}, kernel.short),
    html("span", { class: "faint" }, kernel.name),
  );
}

function shapeColumns() {
  return [
    { title: "Grid", style: "figure faint", cell: (kernel) => shape(kernel.grid) },
    { title: "Block", style: "figure faint", cell: (kernel) => shape(kernel.block) },
  ];
}

function kernelColumn() {
  const key = (kernel) => kernel.short ?? kernel.name;
  return { title: "Kernel", style: "wide code", key, cell: kernelName };
}

function drawKernelTable(answer) {
  const totals = kernelTotals(answer);
  const time = estimated(answer, nanoseconds);
  const share = estimated(answer, (ns) => percent(ns, totals.ns));
  const kernels = new Table(
    [
      figureColumn("Time", totalNs, time),
      figureColumn("Share", totalNs, share),
      figureColumn("Count", (kernel) => kernel.count, count),
      figureColumn(
        "Mean",
        (kernel) => (totalNs(kernel) == null ? null : kernel.total_ns / timedCount(kernel)),
        time,
      ),
      figureColumn("Min", (kernel) => kernel.min_ns, time),
      figureColumn("Max", (kernel) => kernel.max_ns, time),
      ...shapeColumns(),
      kernelColumn(),
    ],
    answer.kernels,
    { sortedBy: "Time" },
  );
  const nKernels = answer.kernels.length + (answer.rest?.n ?? 0);
  const nouns = answer.kernels.some((kernel) => kernel.is_graph)
    ? ["graph", "kernels and graphs"]
    : ["kernel"];
  return [
    html(
      "div",
      { class: "controls" },
      `${plural(totals.count, "launch", "launches")} of ${plural(nKernels, ...nouns)}`,
      searchBox("Filter kernels", (text) =>
        kernels.filter((kernel) => kernel.name.toLowerCase().includes(text)),
      ),
    ),
    kernels.element,
    answer.rest &&
      say(
        "faint",
        `... and ${time(totalNs(answer.rest))} in ${plural(answer.rest.n, "more kernel")}.`,
      ),
    untimedRemark(answer, totals),
  ];
}

function drawKernels(kernels) {
  return unlessRefused(kernels, (answer) => {
    const copies = answer.copies ?? [];
    const isEmpty = answer.kernels.length + copies.length === 0 && !answer.counters;
    if (answer.kernel_state === "off" && isEmpty)
      return say(
        "faint",
        answer.clock === "elapsed" ? "A Kokkos file holds no kernels." : "Kernel records were off.",
      );
    return [
      doubts(answer),
      answer.cupti_problem && warn(`CUPTI could not start: ${answer.cupti_problem}`),
      answer.kernels.length > 0 ? drawKernelTable(answer) : say("faint", "No kernel was recorded."),
      drawCounters(answer),
      answer.estimated &&
        say("faint", "Copies and memsets are not seen. Start the job with --kernels on for them."),
      copies.length > 0 && [
        html("h3", {}, "Copies"),
        table(
          [
            figureColumn("Time", totalNs, nanoseconds),
            figureColumn("Count", (copy) => copy.count, count),
            figureColumn(
              "Bytes",
              (copy) => copy.bytes,
              (bytes) => size(bytes),
            ),
            textColumn("Copy", (copy) => copy.name, { style: "wide" }),
          ],
          copies,
          { sortedBy: "Time" },
        ),
      ],
    ];
  });
}
