// What tensors are for. roles is a ROLES object, and report.roles lists {name, meaning}.

function roleBytes(roles) {
  return report.roles.reduce((total, { name }) => total + roles[name], 0);
}

// False if there are none, or if every tensor is "other".
function rolesAreTold(roles) {
  return roles != null && roleBytes(roles) > roles.other;
}

function roleColour(name) {
  const index = report.roles.findIndex((role) => role.name === name);
  return `var(--series-${name === "other" ? name : index})`;
}

function roleName(name) {
  return [html("span", { class: "swatch", style: { background: roleColour(name) } }), name];
}

// The figures of whichever framework has roles on the GPU.
function figuresWithRoles(gpu) {
  return report.frameworks.map(({ key }) => gpu[key]).find((figures) => figures?.peak_roles);
}

function rolesBar(roles, style, whole = roleBytes(roles)) {
  const parts = report.roles.filter(({ name }) => roles[name] > 0);
  const describe = ({ name }) => `${name} ${size(roles[name])}`;
  return html(
    "span",
    { class: `roles ${style}`, role: "img", "aria-label": parts.map(describe).join(", ") },
    parts.map((part) =>
      html("span", {
        title: describe(part),
        style: { width: `${(100 * roles[part.name]) / whole}%`, background: roleColour(part.name) },
      }),
    ),
  );
}

// columns is [[title, roles]]. The bar and the shares are of the first.
function drawRoles(columns, isExact = true) {
  const [[firstTitle, first], ...others] = columns;
  const bytesIn = (roles) => (row) => roles[row.name] ?? roleBytes(roles);
  const sizeColumn = ([title, roles]) =>
    figureColumn(title, bytesIn(roles), (bytes) => size(bytes, isExact));
  const total = { name: "total" };
  const isSmall = ({ name }) =>
    name === "other" && first.other > 0 && first.small_tensor_bytes >= first.other / 2;
  const nameOf = (row) => [
    html("span", { title: row.meaning }, roleName(row.name)),
    isSmall(row) && html("span", { class: "faint" }, ", mostly tensors under 1 MiB"),
  ];
  return [
    rolesBar(first, "large"),
    table(
      [
        { title: "Role", style: "wide", cell: (row) => (row === total ? row.name : nameOf(row)) },
        sizeColumn([firstTitle, first]),
        figureColumn("Share", bytesIn(first), (bytes) => percent(bytes, roleBytes(first))),
        ...others.map(sizeColumn),
      ],
      report.roles.filter(({ name }) => columns.some(([, roles]) => roles[name] > 0)),
      { total },
    ),
  ];
}

// Nothing for a process with no roles to tell. The lines are those of all its GPUs.
function drawPeakRoles(process, detail) {
  const gpus = process.gpus.filter((gpu) => rolesAreTold(figuresWithRoles(gpu)?.peak_roles));
  if (gpus.length === 0) return null;

  const last = process.state === "running" ? "Last known" : "At the end";
  const owner = report.listing.processes.length > 1 ? `: ${processTitle(process)}` : "";
  const lines = detail?.allocators.find((each) => each.peak_tensors?.groups)?.peak_tensors;
  const roles = gpus.map((gpu) => [
    process.gpus.length > 1 && html("h3", {}, `GPU ${gpuName(gpu.index, gpu.uuid)}`),
    drawRoles(
      [
        ["At the peak", figuresWithRoles(gpu).peak_roles],
        [last, figuresWithRoles(gpu).roles],
      ],
      process.complete,
    ),
  ]);
  return section(
    "roles",
    `Tensors at their peak${owner}`,
    html(
      "div",
      { class: "columns" },
      html("div", {}, roles),
      lines &&
        html("div", {}, html("h3", {}, "The lines that held most"), drawTensorLines(lines, 0)),
    ),
  );
}
