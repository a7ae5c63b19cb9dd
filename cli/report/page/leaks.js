// What was never freed, or keeps growing.

// Returns [style, sentence].
function leakVerdict(leaks) {
  const styles = { growing: "bad", unfreed: "bad", unknown: "warning", none: "good" };
  return [styles[leaks.result], leaks.sentence];
}

function leakFigures(group, leaks) {
  const amount = groupAmount(group, leaks.complete);
  const rate = group.bytes_per_second;
  if (rate > 0) {
    const speed = rate < 2 ** 20 ? `${size(rate * 60)}/min` : `${size(rate)}/s`;
    return `+${speed}, ${leaks.verdict === "running" ? "now" : "to"} ${amount}`;
  }
  return group.reclaimed_bytes > 0
    ? `${amount} (${size(group.reclaimed_bytes)} reclaimed with its context)`
    : amount;
}

function drawLeaks(answer) {
  return unlessRefused(answer, (leaks) => [
    say(...leakVerdict(leaks)),
    doubts(leaks),
    drawGroups(leaks.groups, (group) => leakFigures(group, leaks), 3),
    leaks.rest && say("faint", `... and ${size(leaks.rest.bytes)} in ${count(leaks.rest.n)} more.`),
    leaks.n_suppressed > 0 &&
      say(
        "faint",
        `Suppressed: ${size(leaks.suppressed_bytes)} from ${plural(leaks.n_suppressed, "stack")}. `,
        "These match a suppressions file, or are what frameworks keep until exit.",
      ),
    cachingNote({ caching_allocator: leaks.groups.some((group) => group.caching_allocator) }),
  ]);
}
