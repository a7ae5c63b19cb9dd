// The tables of all processes and of the GPUs.

function processNotes({ process, gpu }) {
  const leaks = report.details[process.key]?.leaks;
  const hasOom = report.ooms.ooms?.some((oom) => oom.key === process.key);
  const notes = [
    process.died_of_oom ? ["bad", "died of out-of-memory"] : hasOom && ["warning", "out of memory"],
    leaks?.groups?.length > 0 && ["bad", leaks.verdict === "running" ? "growing" : "leaks"],
    !process.traced && ["faint", "untraced"],
    process.traced && !process.complete && ["warning", "incomplete"],
    ...(process.waste ?? []).map(
      (waste) => (!waste.gpu || waste.gpu === gpu.uuid) && ["warning", wasteName(waste)],
    ),
  ];
  return notes
    .filter(Boolean)
    .map(([style, text], i) => [i > 0 && ", ", html("span", { class: style }, text)]);
}

// A row for each process and GPU. choose gets the process whose PID is clicked.
function drawProcesses(processes, choose) {
  const rows = processes.flatMap((listed) => {
    const process = { ...listed, ...freshest(listed) };
    return (process.gpus.length ? process.gpus : [{}]).map((gpu) => ({ process, gpu }));
  });
  const marked = (bytes, row) => size(bytes, row.process.complete);
  const text = (title, field) => textColumn(title, (row) => row.process[field], { sparse: true });
  const differs = (field) => processes.some((process) => process[field] !== processes[0][field]);
  const highest = rows.reduce((most, row) => Math.max(most, row.gpu.peak_allocated_bytes ?? 0), 0);
  const rolesOf = (row) => figuresWithRoles(row.gpu)?.peak_roles;
  const tensorsOf = (row) => (rolesOf(row) ? roleBytes(rolesOf(row)) : null);
  const mostTensors = rows.reduce((most, row) => Math.max(most, tensorsOf(row) ?? 0), 0);
  const hasRoles = rows.some((row) => rolesAreTold(rolesOf(row)));
  const link = (pid, row) =>
    button(`${pid ?? "open"}`, () => choose(row.process), { class: "link" });
  const columns = [
    figureColumn("PID", (row) => row.process.pid, link, { ascends: true }),
    figureColumn(
      "Rank",
      (row) => row.process.rank,
      (rank) => `${rank ?? UNKNOWN}`,
      { sparse: true, ascends: true },
    ),
    differs("host") && text("Host", "host"),
    differs("user") && text("User", "user"),
    textColumn("GPU", (row) => gpuName(row.gpu.index, row.gpu.uuid)),
    figureColumn("Tensor peak", tensorsOf, marked, { sparse: true }),
    hasRoles && {
      title: "Roles",
      cell: (row) => rolesOf(row) && rolesBar(rolesOf(row), "bar", mostTensors),
    },
    figureColumn("Peak", (row) => row.gpu.peak_allocated_bytes, marked),
    !hasRoles && { title: "", cell: (row) => bar(row.gpu.peak_allocated_bytes, highest) },
    figureColumn(
      "Footprint",
      (row) => row.gpu.peak_footprint_bytes,
      (bytes, row) => size(bytes, row.gpu.footprint_exact),
    ),
    figureColumn("Allocated", (row) => row.gpu.allocated_bytes, marked),
    !hasRoles &&
      figureColumn(
        "Driver's sampled peak",
        (row) => row.gpu.peak_driver_bytes,
        (bytes) => size(bytes),
      ),
    textColumn("State", (row) => processState(row.process)),
    textColumn("Command", ({ process }) => commandOf(process) ?? process.job),
    { title: "Notes", style: "wide", cell: processNotes },
  ];
  return [
    table(columns.filter(Boolean), rows, { sortedBy: "Peak" }),
    hasRoles &&
      say(
        "role-names faint",
        report.roles.map(({ name }) => html("span", {}, roleName(name))),
      ),
    report.listing.rest && say("faint", `... and ${count(report.listing.rest.n)} more.`),
  ];
}

function drawDevices() {
  const bytes = (title, field) =>
    figureColumn(
      title,
      (device) => device[field],
      (value) => size(value),
    );
  return unlessRefused(report.devices, ({ devices, nvml_error }) => [
    devices.length === 0
      ? say("faint", "No GPU is known.")
      : table(
          [
            textColumn("Host", (device) => device.host, { sparse: true }),
            textColumn("GPU", (device) => gpuName(device.index, device.uuid)),
            textColumn("Name", (device) => device.name),
            bytes("Total", "total_bytes"),
            bytes("Sampled peak, all users", "peak_used_bytes"),
            { title: "", cell: (device) => bar(device.peak_used_bytes, device.total_bytes) },
            textColumn("UUID", (device) => device.uuid, { style: "wide code faint" }),
          ],
          devices,
        ),
    nvml_error && warn(`The driver's figures are unknown: ${nvml_error}`),
  ]);
}
