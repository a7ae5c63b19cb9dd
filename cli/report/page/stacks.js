// Call stacks, and the GROUPs that own them. A stack is a list of indexes into report.frames.

function frameName(frame) {
  return frame.short ?? frame.function ?? "?";
}

function framePlace(frame) {
  if (frame.file) return frame.line > 0 ? `${frame.file}:${frame.line}` : frame.file;
  return (frame.library ?? "?") + (frame.offset == null ? "" : `+0x${frame.offset.toString(16)}`);
}

function drawFrames(indexes) {
  const frames = (indexes ?? []).map((index) => report.frames[index]);
  return html(
    "ol",
    { class: "frames code" },
    frames.map((frame) =>
      html(
        "li",
        { title: frame.short && frame.function },
        frameName(frame),
        " ",
        html("span", { class: "faint" }, framePlace(frame)),
      ),
    ),
  );
}

function groupAmount(group, isExact = true) {
  const unit = group.tensors ? "tensor" : group.caching_allocator ? "segment" : "allocation";
  return (
    size(group.bytes, isExact) + (group.count == null ? "" : ` in ${plural(group.count, unit)}`)
  );
}

// The first nOpen show their stacks at once. figures(group) stands before a group's name.
function drawGroups(groups, figures, nOpen) {
  return groups.map((group, i) => {
    const title = [
      html("b", {}, figures(group)),
      group.library && !group.tensors && `, by ${group.library}`,
      group.share && " (a sample of its tensors)",
      " ",
      (group.tensors || group.name !== group.library) && html("code", { class: "faint" }, group.name),
    ];
    if (!group.frames?.length) return html("div", { class: "entry" }, title);
    return html(
      "details",
      { class: "entry", open: i < nOpen },
      html("summary", {}, title),
      drawFrames(group.frames),
    );
  });
}
