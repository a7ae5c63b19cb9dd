// Where the driver's figure comes from.

// holder is a GPU of `show`, or an OOM. Parts that are 0 are left out.
function drawBreakdown(holder, { isExact = true, isBrief = false }) {
  const parts = Object.entries(holder.breakdown_bytes ?? {}).map(([name, bytes]) => ({
    name,
    bytes,
  }));
  const known = sum(
    parts.filter((part) => part.bytes != null),
    "bytes",
  );
  // Without the remainder, the sum is not what the driver holds.
  const whole = holder.breakdown_bytes?.unexplained == null ? null : known;
  const total = {
    name: "driver's total",
    bytes: whole,
    meaning: whole == null ? "no NVML reading matches" : "as in nvidia-smi",
  };
  const meaningOf = (part) => part.meaning ?? report.meanings[part.name];
  const kernel = holder.local_memory_kernel;
  return [
    table(
      [
        { title: "Part", cell: (part) => html("span", { title: meaningOf(part) }, part.name) },
        figureColumn(
          "Size",
          (part) => part.bytes,
          (bytes, part) => size(bytes, isExact || part === total),
        ),
        figureColumn(
          "Share",
          (part) => part.bytes,
          (bytes) => percent(bytes, whole),
          { sparse: true },
        ),
        { title: "", cell: (part) => part !== total && bar(part.bytes, known) },
        {
          title: "",
          style: "wide faint",
          sparse: true,
          cell: (part) => !isBrief && meaningOf(part),
        },
      ],
      parts.filter((part) => part.bytes !== 0 || part.name === "unexplained"),
      { total },
    ),
    kernel &&
      say(
        "note faint",
        kernel.is_graph ? "A kernel of " : "The kernel ",
        html("code", {}, kernel.name),
        ` needs ${size(kernel.bytes_per_thread)} a thread, and the driver reserves that `,
        "for every thread that the GPU can run at once.",
      ),
    holder.breakdown_age_seconds > 0 &&
      warn(
        `This breakdown is ${duration(holder.breakdown_age_seconds)} old: `,
        "the job changed its memory during each later reading. ",
        `The driver's latest figure is ${size(holder.latest_driver_bytes)}.`,
      ),
  ];
}

function drawBeside(process, holder, kind, title) {
  const [now, peak] = [holder[`${kind}_bytes`], holder[`peak_${kind}_bytes`]];
  return (
    (now > 0 || peak > 0) &&
    say(
      "",
      `${title}: ${size(now, process.complete)}`,
      peak != null && `, peak ${size(peak, process.complete)}`,
    )
  );
}

function drawBreakdowns(process) {
  return [
    process.gpus.length === 0 &&
      (process.complete
        ? say("", "It used no GPU memory.")
        : warn(`Its use of GPU memory is unknown: ${process.incomplete_reason}`)),
    process.state !== "running" &&
      process.gpus.length > 0 &&
      say("faint", "The process has ended. These are its last figures."),
    process.gpus.map((gpu) => [
      html(
        "h3",
        {},
        `GPU ${gpuName(gpu.index, gpu.uuid)} `,
        html("code", { class: "faint" }, gpu.uuid),
      ),
      say(
        "",
        `Allocated ${size(gpu.allocated_bytes, process.complete)}, `,
        `peak ${size(gpu.peak_allocated_bytes, process.complete)}`,
        gpu.peak_footprint_bytes != null &&
          `, peak footprint ${size(gpu.peak_footprint_bytes, gpu.footprint_exact)}`,
      ),
      gpu.breakdown_bytes && drawBreakdown(gpu, { isExact: process.complete }),
      drawBeside(process, gpu, "managed", "Managed, beside the total"),
      drawBeside(process, gpu, "imported", "Imported, counted for its exporter"),
    ]),
    drawBeside(process, process, "pinned", "Pinned host memory"),
    drawBeside(process, process, "host", "Kokkos Views in host memory"),
  ];
}
