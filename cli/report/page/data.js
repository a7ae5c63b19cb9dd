// What gpumemctl gathered: answers (docs/reference/json.md), cut down by gather.c and compact.c.

const report = JSON.parse(document.getElementById("data").textContent);

// Returns what draw makes of the answer, or else why there is no answer.
function unlessRefused(answer, draw) {
  return answer.refusal == null ? draw(answer) : warn(`Not available: ${answer.refusal}`);
}

function doubts(answer) {
  if (!answer.complete)
    return warn(
      `These figures are incomplete: ${answer.incomplete_reason ?? "the cause is unknown"}`,
    );
  return answer.lost_detail != null && warn(`${answer.lost_detail}.`);
}

function cachingNote(answer) {
  return (
    answer.caching_allocator &&
    say(
      "note faint",
      "A caching allocator shows as its segments, not as tensors: the line or region " +
        "that is named grew the cache. What the segments hold now " +
        "may come from elsewhere.",
    )
  );
}

// The process as `show` gave it, which is newer than its row in the list.
function freshest(process) {
  const show = report.details[process.key]?.show;
  return show && show.refusal == null ? show : process;
}
