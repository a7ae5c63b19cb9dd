// One process at a glance: its main figures, and what deserves attention.

function wasteName(waste) {
  return waste.kind.replaceAll("_", " ");
}

function finding(style, target, ...children) {
  return html(
    "li",
    { class: style },
    target ? html("a", { href: `#${target}` }, children) : children,
  );
}

function lossFinding(counts, kind, consequence) {
  return (
    counts?.dropped > 0 &&
    finding(
      "warning",
      null,
      `${count(counts.dropped)} of ${count(counts.made)} ${kind} records were dropped, `,
      `so ${consequence}.`,
    )
  );
}

function drawFindings(process, detail) {
  const ooms = (report.ooms.ooms ?? []).filter((oom) => oom.key === process.key);
  const [leakStyle, leakSentence] = detail?.leaks.groups ? leakVerdict(detail.leaks) : [];
  return html(
    "ul",
    { class: "findings" },
    ooms
      .slice(0, 3)
      .map((oom) =>
        finding(
          oomStyle(oom),
          "ooms",
          `Out of memory: ${oomTitle(oom)} ${oomOutcome(oom)}`,
          oom.framework && ` ${oom.allocator_verdict}`,
        ),
      ),
    leakSentence && finding(leakStyle, "leaks", leakSentence),
    !process.traced &&
      finding(
        "warning",
        null,
        `Untraced: ${process.untraced_reason}. Only the driver's figures are known.`,
      ),
    process.traced &&
      !process.complete &&
      finding("warning", null, `Figures with ~ are incomplete: ${process.incomplete_reason}`),
    (process.waste ?? []).map((waste) =>
      finding(
        "warning",
        null,
        `Waste: ${wasteName(waste)}, ${size(waste.bytes)}: ${waste.reason}`,
        drawFrames(waste.frames),
      ),
    ),
    ...(detail?.allocators ?? []).map(({ remark }) => remark && finding("faint", null, remark)),
    lossFinding(process.records?.memory, "memory", "the timeline has gaps"),
    !process.kernels_complete &&
      lossFinding(process.records?.activity, "activity", "kernel totals are too low"),
    process.traced &&
      !detail &&
      finding(
        "faint",
        null,
        "To stay small, this report has no details of this process. ",
        "Make one for its PID, or with --top all.",
      ),
  );
}

// Peaks on different GPUs come at different moments, so they are not added: the highest is shown.
function peakTile(process, title, field, isExact, when) {
  const gpu = process.gpus
    .filter((each) => each[field] != null)
    .sort((a, b) => b[field] - a[field])[0];
  if (!gpu) return [title, UNKNOWN];
  const place = process.gpus.length > 1 && `GPU ${gpuName(gpu.index, gpu.uuid)}`;
  return [title, size(gpu[field], isExact), [place, when(gpu)].filter(Boolean).join(", ")];
}

function drawTiles(process, detail) {
  const isRunning = process.state === "running";
  const kernels = detail?.kernels.kernels?.length > 0 && kernelTotals(detail.kernels);
  const mark = detail?.kernels.complete ? "" : "~";
  const untimed =
    kernels && detail.kernels.estimated && kernels.nUntimed > 0
      ? `, ${count(kernels.nUntimed)} with no estimate`
      : "";
  const sinceStart = (gpu) =>
    gpu.peak_time != null &&
    `${duration(between(process.start_time, gpu.peak_time))} after the start`;
  const runTime =
    process.end_time != null && duration(between(process.start_time, process.end_time));
  const allocated = process.traced ? sum(process.gpus, "allocated_bytes") : null;
  const lastSeen = report.is_live ? "when this was made" : "when the capture ended";
  return tiles([
    peakTile(process, "Peak allocated", "peak_allocated_bytes", process.complete, sinceStart),
    peakTile(
      process,
      "Peak footprint",
      "peak_footprint_bytes",
      process.gpus.every((gpu) => gpu.footprint_exact),
      (gpu) => gpu.footprint_inexact_reason ?? "all that the driver held at one moment",
    ),
    peakTile(
      process,
      "Driver's peak",
      "peak_driver_bytes",
      true,
      () => "sampled, as in nvidia-smi",
    ),
    ...report.frameworks
      .filter(({ key }) => process.gpus.some((gpu) => gpu[key]))
      .map(({ key, name }) =>
        peakTile(
          { gpus: process.gpus.map((gpu) => ({ ...gpu, ...gpu[key] })) },
          "Peak of live tensors",
          "peak_tensor_bytes",
          process.complete,
          () => `inside ${name}'s cache`,
        ),
      ),
    [isRunning ? "Allocated" : "Allocated at the end", size(allocated, process.complete)],
    kernels && [
      "Kernel time",
      (kernels.ns != null && detail.kernels.estimated ? "~" : mark) + nanoseconds(kernels.ns),
      mark + plural(kernels.count, "launch", "launches") + untimed,
    ],
    ["State", processState(process), isRunning ? lastSeen : runTime && `after ${runTime}`],
  ]);
}

function drawSummary(process, detail) {
  const facts = [
    process.user != null && `user ${process.user}`,
    process.host && `host ${process.host}`,
    process.job && `job ${process.job}`,
    process.namespace_pid != null && `PID ${process.namespace_pid} in its own namespace`,
    process.clock !== "elapsed" && `started ${date(process.start_time)}`,
  ];
  const quote = (word) =>
    /^[\w+./:,@%=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return [
    process.arguments?.length > 0 && say("code", `$ ${process.arguments.map(quote).join(" ")}`),
    say("faint", facts.filter(Boolean).join(", ")),
    drawTiles(process, detail),
    drawFindings(process, detail),
  ];
}
