// Failed allocations, and who held the GPU then.

function oomTitle(oom) {
  const place = oom.gpu ? `GPU ${gpuName(oom.gpu_index, oom.gpu)}` : "the host";
  const cause = oom.cause === "limit" ? " within its limit" : "";
  const wanted = oom.requested_bytes ? size(oom.requested_bytes) : "memory for a CUDA context";
  return `${processTitle(oom)} could not get ${wanted} on ${place}${cause}.`;
}

function oomOutcome(oom) {
  if (oom.outcome === "fatal") return "It did not recover.";
  return oom.outcome === "recovered"
    ? "It recovered."
    : "It is too early to tell whether it recovers.";
}

function oomStyle(oom) {
  return oom.outcome === "fatal" ? "bad" : "warning";
}

function drawHolders(oom) {
  if (!oom.holders?.length)
    return oom.gpu && warn("Who held the GPU is unknown: NVML gave no figures.");
  const remark = (holder) =>
    holder.pid === oom.pid ? " (failed)" : !holder.traced && " (untraced)";
  return [
    html("h3", {}, "Who held the GPU"),
    table(
      [
        textColumn("PID", (holder) => holder.pid, { style: "figure" }),
        textColumn("User", (holder) => holder.user),
        figureColumn(
          "Driver",
          (holder) => holder.bytes,
          (bytes) => size(bytes),
        ),
        { title: "", cell: (holder) => bar(holder.bytes, oom.total_bytes) },
        {
          title: "Command",
          style: "wide",
          cell: (holder) => [
            commandOf(holder) ?? UNKNOWN,
            html("span", { class: "faint" }, remark(holder)),
          ],
        },
      ],
      oom.holders,
    ),
  ];
}

function drawExplanation(oom) {
  const verdict = oom.allocator_verdict;
  const rate = (group) => `+${size(group.bytes_per_second)}/s`;
  return [
    verdict && (oom.framework ? say("", html("b", {}, verdict)) : say("faint", verdict)),
    html(
      "div",
      { class: "columns" },
      rolesAreTold(oom.roles) &&
        html(
          "div",
          {},
          html("h3", {}, "What its tensors were for"),
          drawRoles([["Size", oom.roles]]),
        ),
      oom.largest_tensors?.length > 0 &&
        html(
          "div",
          {},
          html("h3", {}, "The lines that held most"),
          drawGroups(oom.largest_tensors, groupAmount, 1),
        ),
    ),
    oom.growth && [say("bad", oom.growth_sentence), drawGroups(oom.growing ?? [], rate, 0)],
    oom.advice?.length > 0 && [
      html("h3", {}, "What would help"),
      html(
        "ol",
        { class: "findings" },
        oom.advice.map(({ sentence }) => html("li", {}, sentence)),
      ),
    ],
  ];
}

function drawOom(oom, index) {
  const largest = oom.largest ?? [];
  return html(
    "details",
    { class: "entry", open: index === 0 },
    html("summary", { class: oomStyle(oom) }, html("b", {}, oomTitle(oom)), " ", oomOutcome(oom)),
    say(
      "",
      `At ${date(oom.time)}`,
      oom.count > 1 &&
        `, ${count(oom.count)} times in ${duration(between(oom.time, oom.last_time))}`,
      ". ",
      oom.refusal_sentence,
    ),
    drawExplanation(oom),
    drawAllocatorOom(oom),
    html(
      "div",
      { class: "columns" },
      html(
        "div",
        {},
        drawHolders(oom),
        oom.frames?.length > 0 && [html("h3", {}, "The request came from"), drawFrames(oom.frames)],
      ),
      html(
        "div",
        {},
        oom.breakdown_bytes && [
          html("h3", {}, "What this process held"),
          drawBreakdown(oom, { isBrief: true }),
        ],
      ),
    ),
    largest.length > 0 && [
      html("h3", {}, "Its largest stacks"),
      drawGroups(largest, groupAmount, 1),
    ],
    cachingNote({ caching_allocator: largest.some((group) => group.caching_allocator) }),
  );
}

function drawOoms() {
  return unlessRefused(report.ooms, ({ ooms, rest, n_dropped, complete, incomplete_reason }) => [
    ooms.length === 0 &&
      (complete
        ? say("faint", "No failed allocation is on record.")
        : warn(`Whether an allocation failed is unknown: ${incomplete_reason}`)),
    ooms.length > 1 &&
      say("faint", "Fatal ones come first, and among them the one that failed first."),
    ooms.map(drawOom),
    rest && say("faint", `... and ${count(rest.n)} more, which 'gpumemctl ooms' lists.`),
    n_dropped > 0 && warn(`The daemon had no room for ${count(n_dropped)} more.`),
  ]);
}
